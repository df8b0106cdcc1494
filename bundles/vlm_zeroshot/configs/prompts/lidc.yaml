# Phrasings that say that a concept of lung nodules is present, and that it is not.
#
# Model-written from general knowledge of the wording of chest CT reports. Not reviewed by a clinician,
# and not tuned on any cohort. Edit a copy, and pass it as --prompts.
modality: CT
concepts:
  obvious:
    positive:
      - Conspicuous lung nodule is present.
      - An obvious nodule is seen in the lung.
      - The nodule is dense and easy to see.
    negative:
      - Conspicuous lung nodule is not present.
      - A subtle nodule is seen in the lung.
      - The nodule is faint and hard to see.
  calcification:
    positive:
      - Calcified lung nodule is present.
      - A calcified nodule is seen in the lung.
      - The nodule contains calcification.
    negative:
      - Calcified lung nodule is not present.
      - A noncalcified nodule is seen in the lung.
      - The nodule contains no calcification.
  round:
    positive:
      - Round lung nodule is present.
      - A round nodule is seen in the lung.
      - The nodule is spherical.
    negative:
      - Round lung nodule is not present.
      - An elongated nodule is seen in the lung.
      - The nodule is oval or linear.
  well_defined_margin:
    positive:
      - Well-defined lung nodule is present.
      - A well-circumscribed nodule is seen in the lung.
      - The nodule has sharp margins.
    negative:
      - Well-defined lung nodule is not present.
      - An ill-defined nodule is seen in the lung.
      - The nodule has indistinct margins.
  lobulation:
    positive:
      - Lobulated lung nodule is present.
      - A nodule with lobulated contours is seen in the lung.
      - The nodule shows lobulation.
    negative:
      - Lobulated lung nodule is not present.
      - A nodule with even contours is seen in the lung.
      - The nodule shows no lobulation.
  spiculation:
    positive:
      - Spiculated lung nodule is present.
      - A nodule with spiculated contours is seen in the lung.
      - The nodule shows spiculation.
    negative:
      - Spiculated lung nodule is not present.
      - A nodule with smooth contours is seen in the lung.
      - The nodule shows no spiculation.
  large:
    positive:
      - Large lung nodule is present.
      - A nodule larger than 10 mm is seen in the lung.
      - The nodule is more than a centimeter across.
    negative:
      - Large lung nodule is not present.
      - A nodule smaller than 10 mm is seen in the lung.
      - The nodule is a few millimeters across.
