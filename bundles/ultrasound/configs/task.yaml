# Reads the workbook of Breast-Lesions-USG (BrEaST) as its publishers wrote it.
# A manifest with our own column names, and each concept from 0 to 1, is read as well.
columns:
  case_id: CaseID
  patient_id: CaseID  # one scan a patient
  image: Image_filename
  mask: Mask_tumor_filename
  pixel_cm: Pixel_size
image_folder: BrEaST-Lesions_USG-images_and_masks
skip_missing_images: true
leave_out:
  Classification: [normal]  # these show no lesion
separators: ["&", " - "]
blank: [not applicable]
diagnosis:
  column: Classification
  malignant: [malignant]
  benign: [benign]
exclusive_groups: [Echo pattern]
concepts:
  irregular:
    column: Shape
    present: [irregular]
    absent: [oval, round]
    description: A shape that is neither round nor oval.
    code: SCT.Irregular
  circumscribed:
    column: Margin
    present: [circumscribed]
    absent: [not circumscribed]
    group: Margin
    description: A sharp edge all the way round.
    code: SCT.CircumscribedLesion
  indistinct:
    column: Margin
    present: [indistinct]
    group: Margin
    description: Part of the edge fades into the tissue.
    code: SCT.IndistinctLesion
  angular:
    column: Margin
    present: [angular]
    group: Margin
    description: Part of the edge has sharp corners.
    code: DCM.AngularMargins
  spiculated:
    column: Margin
    present: [spiculated]
    group: Margin
    description: Sharp lines radiate from the edge.
    code: SCT.SpiculatedLesion
  microlobulated:
    column: Margin
    present: [microlobulated]
    group: Margin
    description: The edge has many short undulations.
    code: SCT.MicrolobulatedLesion
  hypoechoic:
    column: Echogenicity
    present: [hypoechoic]
    absent: [hyperechoic, isoechoic, complex cystic/solid]
    group: Echo pattern
    description: Darker than fat throughout.
    code: DCM.Hypoechoic
  heterogeneous:
    column: Echogenicity
    present: [heterogeneous]
    group: Echo pattern
    description: A solid mass with mixed echoes.
    # No code: DICOM's heterogeneous echotexture is that of the breast around the mass.
  anechoic:
    column: Echogenicity
    present: [anechoic]
    group: Echo pattern
    description: No echoes inside, as in a simple cyst.
    code: DCM.Anechoic
  shadowing:
    column: Posterior_features
    present: [shadowing, combined]
    absent: ["no"]
    group: Posterior features
    description: The tissue beneath the lesion is darker.
    code: DCM.PosteriorShadowing
  enhancement:
    column: Posterior_features
    present: [enhancement, combined]
    group: Posterior features
    description: The tissue beneath the lesion is brighter.
    code: DCM.PosteriorEnhancement
  halo:
    column: Halo
    description: A thick, bright rim around the lesion.
    code: DCM.EchogenicHalo
  calcifications:
    column: Calcifications
    present: [in a mass, intraductal, indefinable]
    absent: ["no"]
    description: Bright specks in the lesion or in a duct.
    code: SCT.CalcificationOfBreast
