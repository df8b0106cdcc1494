# How common each concept is in benign and in malignant breast masses.
#
# Model-written from general knowledge of the literature (the BI-RADS mammography lexicon).
# Not reviewed by a clinician, and not counted from any cohort. Have a radiologist check it against your patients.
provenance: Model-written from the literature. Not reviewed by a clinician.
concepts:
  round:
    benign: 0.15
    malignant: 0.06
    reason: Typical of cysts; a few cancers, such as mucinous and medullary ones, are round too.
  oval:
    benign: 0.4
    malignant: 0.1
    reason: The usual shape of fibroadenomas and cysts.
  lobulated:
    benign: 0.28
    malignant: 0.17
    reason: Gentle lobes are common in fibroadenomas and not rare in cancer, so they weigh little.
  irregular:
    benign: 0.12
    malignant: 0.6
    reason: Infiltrating growth gives the shape that is most predictive of cancer.
  architectural_distortion:
    benign: 0.04
    malignant: 0.15
    reason: Without earlier surgery, tethered tissue suggests invasive cancer or a radial scar.
  lymph_node:
    benign: 0.05
    malignant: 0.01
    reason: An intramammary node with a fatty hilum is a typically benign finding.
  focal_asymmetric_density:
    benign: 0.03
    malignant: 0.015
    reason: Most focal asymmetries are islands of normal tissue.
  asymmetric_breast_tissue:
    benign: 0.03
    malignant: 0.01
    reason: A broad asymmetry with no mass or distortion is usually a normal variant.
  circumscribed:
    benign: 0.5
    malignant: 0.07
    reason: A sharp edge means that tissue is pushed aside and not invaded; few such masses are malignant.
  obscured:
    benign: 0.28
    malignant: 0.12
    reason: The edge is hidden by overlying tissue, most often that of an otherwise circumscribed mass.
  microlobulated:
    benign: 0.04
    malignant: 0.1
    reason: Short undulations of the edge are suspicious, but uncommon.
  ill_defined:
    benign: 0.2
    malignant: 0.4
    reason: An indistinct edge suggests infiltration, though inflammation and fibrosis give it too.
  spiculated:
    benign: 0.04
    malignant: 0.45
    reason: Radiating lines are the margin that is most predictive of cancer.
  breast_density:
    benign: 0.5
    malignant: 0.5
    reason: The mean of (grade - 1) / 3. Density raises a woman's risk, but says little of a mass already found.
