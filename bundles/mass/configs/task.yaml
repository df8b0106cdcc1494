# The concepts of `mass`, and how `cbm prepare` reads them from CBIS-DDSM's case descriptions.
# A manifest holds each under its own name, from 0 to 1.
separators: ["-"]
diagnosis:
  column: pathology
  malignant: [malignant]
  benign: [benign, benign_without_callback]
exclusive_groups: [Shape]
concepts:
  round:
    column: mass_shape
    present: [round]
    group: Shape
    description: Shaped like a ball.
    code: SCT.RoundShape
  oval:
    column: mass_shape
    present: [oval]
    group: Shape
    description: Shaped like an egg.
    code: SCT.OvoidShapeOval
  lobulated:
    column: mass_shape
    present: [lobulated]
    group: Shape
    description: An outline with a few gentle bulges.
    code: SCT.Lobular
  irregular:
    column: mass_shape
    present: [irregular]
    group: Shape
    description: A shape that is not round, oval or lobulated.
    code: SCT.Irregular
  architectural_distortion:
    column: mass_shape
    present: [architectural_distortion]
    group: Special case
    description: Tissue drawn in, with no definite mass.
    code: SCT.ArchitecturalDistortionOfBreast
  lymph_node:
    column: mass_shape
    present: [lymph_node]
    group: Special case
    description: Bean-shaped, with a fatty notch.
    code: SCT.IntramammaryLymphNode
  focal_asymmetric_density:
    column: mass_shape
    present: [focal_asymmetric_density]
    group: Special case
    title: Focal asymmetry
    description: A small dense area without the borders of a mass.
    code: SCT.FocalAsymmetricBreastTissue
  asymmetric_breast_tissue:
    column: mass_shape
    present: [asymmetric_breast_tissue]
    group: Special case
    title: Asymmetric tissue
    description: More tissue here than in the other breast.
    code: SCT.AsymmetricBreastTissue
  circumscribed:
    column: mass_margins
    present: [circumscribed]
    group: Margin
    title: Circumscribed margin
    description: A sharp edge nearly all the way round.
    code: SCT.CircumscribedLesion
  obscured:
    column: mass_margins
    present: [obscured]
    group: Margin
    title: Obscured margin
    description: An edge hidden by overlying tissue.
    code: SCT.ObscuredLesion
  microlobulated:
    column: mass_margins
    present: [microlobulated]
    group: Margin
    title: Microlobulated margin
    description: An edge with many small bulges.
    code: SCT.MicrolobulatedLesion
  ill_defined:
    column: mass_margins
    present: [ill_defined]
    group: Margin
    title: Ill-defined margin
    description: An edge that fades into the tissue.
    code: SCT.IndistinctLesion
  spiculated:
    column: mass_margins
    present: [spiculated]
    group: Margin
    title: Spiculated margin
    description: Lines that radiate from the mass.
    code: SCT.SpiculatedLesion
  breast_density:
    column: density_grade  # CBIS-DDSM calls it breast_density, which in a manifest runs from 0 to 1
    grades: {A: 1, B: 2, C: 3, D: 4}
    blank: [0]
    description: From A, almost all fat, to D, extremely dense.
    code: SCT.BreastComposition
    grade_codes:
      [SCT.AlmostEntirelyFat, SCT.ScatteredFibroglandularDensities, SCT.HeterogeneouslyDense, SCT.ExtremelyDense]
