# How common each concept is in benign and in malignant breast lesions on B-mode ultrasound.
#
# Model-written from general knowledge of the literature (the BI-RADS ultrasound lexicon).
# Not reviewed by a clinician, and not counted from any cohort. Have a radiologist check it against your patients.
provenance: Model-written from the literature. Not reviewed by a clinician.
concepts:
  irregular:
    benign: 0.24
    malignant: 0.78
    reason: Growth across tissue planes gives the shape that is most predictive of cancer.
  circumscribed:
    benign: 0.7
    malignant: 0.1
    reason: An edge that is sharp all round means that tissue is pushed aside and not invaded.
  indistinct:
    benign: 0.2
    malignant: 0.6
    reason: A blurred edge suggests infiltration, though inflammation and fibrosis give it too.
  angular:
    benign: 0.08
    malignant: 0.35
    reason: Sharp corners form where a tumor grows along ligaments and into fat.
  spiculated:
    benign: 0.02
    malignant: 0.3
    reason: Radiating lines are the margin that is most predictive of cancer; scars are the benign exception.
  microlobulated:
    benign: 0.08
    malignant: 0.3
    reason: Short undulations of the edge suggest nodules of tumor or filled ducts.
  hypoechoic:
    benign: 0.58
    malignant: 0.78
    reason: Most cancers are darker than fat, but so are most fibroadenomas, so it weighs little.
  heterogeneous:
    benign: 0.13
    malignant: 0.16
    reason: Mixed echoes are seen in cancers, and about as often in large fibroadenomas and hamartomas.
  anechoic:
    benign: 0.12
    malignant: 0.01
    reason: A lesion with no internal echoes is nearly always a cyst.
  shadowing:
    benign: 0.12
    malignant: 0.45
    reason: The fibrous reaction about a cancer absorbs sound; scars and old fibroadenomas do too.
  enhancement:
    benign: 0.3
    malignant: 0.18
    reason: Typical of cysts and fibroadenomas, but also seen behind high-grade and mucinous cancers.
  halo:
    benign: 0.06
    malignant: 0.42
    reason: A thick bright rim stands for spicules too fine to resolve, or edema; abscesses have one too.
  calcifications:
    benign: 0.08
    malignant: 0.3
    reason: Bright specks in a mass or duct suggest carcinoma; coarse ones occur in old fibroadenomas.
