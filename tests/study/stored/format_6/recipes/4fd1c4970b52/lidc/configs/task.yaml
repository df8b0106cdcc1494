# The concepts of `lidc`, and how `cbm prepare` draws them from the median of LIDC-IDRI's readers, as the paper does.
# A manifest holds each under its own name, from 0 to 1.
diagnosis:
  column: median_malignancy
  above: 3
  blank: [3]  # the readers were undecided
concepts:
  obvious:
    column: median_subtlety
    at_least: 3
    description: Easy to see against the lung, not subtle.
  calcification:
    column: median_calcification
    below: 6
    description: Holds calcium, in any pattern.
    code: DCM.Calcium
  round:
    column: median_sphericity
    at_least: 4
    description: Nearer to a sphere than to an oval or a line.
    code: SCT.RoundShape
  well_defined_margin:
    column: median_margin
    at_least: 4
    title: Well-defined margin
    description: A sharp edge against the lung.
    code: SCT.WellDefined
  lobulation:
    column: median_lobulation
    at_least: 3
    description: An outline that bulges in lobes.
    code: DCM.Lobulated
  spiculation:
    column: median_spiculation
    at_least: 3
    description: Fine strands that radiate from the edge.
    code: DCM.Spiculated
  large:
    column: median_diameter_mm
    at_least: 10
    description: 10 mm or more across.
    code: SCT.Large
