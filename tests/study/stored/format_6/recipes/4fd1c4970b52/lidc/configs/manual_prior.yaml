# How common each concept is in benign and in malignant lung nodules.
#
# Model-written from general knowledge of the literature (the signs used by Lung-RADS and the Fleischner guidelines).
# Not reviewed by a clinician, and not counted from any cohort. Have a radiologist check it against your patients.
provenance: Model-written from the literature. Not reviewed by a clinician.
concepts:
  obvious:
    benign: 0.7
    malignant: 0.9
    reason: Suspicious nodules tend to be large and solid enough to stand out; many benign ones are tiny or faint.
  calcification:
    benign: 0.25
    malignant: 0.03
    reason: Central, laminated, popcorn or solid calcium marks granulomas and hamartomas, and is rare in cancer.
  round:
    benign: 0.6
    malignant: 0.4
    reason: Benign nodules are often round, whereas tumors grow unevenly; metastases are the round exception.
  well_defined_margin:
    benign: 0.8
    malignant: 0.5
    reason: A sharp edge favors a benign nodule; infiltration and lepidic growth blur it.
  lobulation:
    benign: 0.08
    malignant: 0.4
    reason: Lobes reflect parts of a tumor growing at different rates; hamartomas can show them too.
  spiculation:
    benign: 0.05
    malignant: 0.4
    reason: Strands radiating into the lung are among the strongest signs of cancer, though scars mimic them.
  large:
    benign: 0.12
    malignant: 0.8
    reason: Risk rises steeply with diameter, and most benign nodules are under 10 mm.
