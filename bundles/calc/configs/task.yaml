# The concepts of `calc`, and how `cbm prepare` reads them from CBIS-DDSM's case descriptions.
# A manifest holds each under its own name, from 0 to 1.
separators: ["-"]
diagnosis:
  column: pathology
  malignant: [malignant]
  benign: [benign, benign_without_callback]
exclusive_groups: [Distribution]
concepts:
  punctate:
    column: calc_type
    present: [punctate]
    group: Type
    description: Round dots under 0.5 mm.
    code: SCT.PunctateCalcification
  amorphous:
    column: calc_type
    present: [amorphous]
    group: Type
    description: Too small and hazy to have a shape.
    code: SCT.AmorphousCalcification
  pleomorphic:
    column: calc_type
    present: [pleomorphic]
    group: Type
    description: Irregular, and of varied size and shape.
    code: SCT.HeterogeneousCalcification
  fine_linear_branching:
    column: calc_type
    present: [fine_linear_branching]
    group: Type
    title: Fine linear or branching
    description: Thin, broken lines that may fork.
    code: SCT.FineLinearBranchingCastingCalcification
  round_and_regular:
    column: calc_type
    present: [round_and_regular]
    group: Type
    description: Smooth and round.
    code: SCT.RoundShapedCalcification
  lucent_center:
    column: calc_type
    present: [lucent_center, lucent_centered]
    group: Type
    description: Smooth, and dark in the middle.
    code: SCT.LucentCenteredCalcification
  eggshell:
    column: calc_type
    present: [eggshell]
    group: Type
    description: A thin rim, as on the surface of a ball.
    code: SCT.EggshellCalcification
  coarse:
    column: calc_type
    present: [coarse]
    group: Type
    description: Large and lumpy, like popcorn.
    code: SCT.CoarsePopcornLikeCalcification
  dystrophic:
    column: calc_type
    present: [dystrophic]
    group: Type
    description: Large and irregular, as after injury.
    code: SCT.DystrophicCalcification
  large_rodlike:
    column: calc_type
    present: [large_rodlike]
    group: Type
    title: Large rod-like
    description: Smooth rods along the ducts.
    code: SCT.LargeRodLikeCalcification
  vascular:
    column: calc_type
    present: [vascular]
    group: Type
    description: Parallel tracks along a vessel.
    code: SCT.VascularCalcificationRadiographicFinding
  skin:
    column: calc_type
    present: [skin]
    absent: [milk_of_calcium]  # with two lesions, too rare to be a concept
    group: Type
    description: In the skin, often dark in the middle.
    code: SCT.CalcifiedSkinOfBreast
  clustered:
    column: calc_distribution
    present: [clustered]
    group: Distribution
    description: Several within a small area.
    code: SCT.GroupedCalcificationDistribution
  linear:
    column: calc_distribution
    present: [linear]
    group: Distribution
    description: Arranged in a line.
    code: SCT.LinearCalcificationDistribution
  segmental:
    column: calc_distribution
    present: [segmental]
    group: Distribution
    description: In a wedge that follows a duct.
    code: SCT.SegmentalCalcificationDistribution
  regional:
    column: calc_distribution
    present: [regional]
    group: Distribution
    description: Over a large area, not along a duct.
    code: SCT.RegionalCalcificationDistribution
  diffusely_scattered:
    column: calc_distribution
    present: [diffusely_scattered]
    group: Distribution
    title: Diffuse
    description: Scattered through the breast.
    code: SCT.DiffuseCalcificationDistribution
  breast_density:
    column: density_grade  # CBIS-DDSM calls it breast_density, which in a manifest runs from 0 to 1
    grades: {A: 1, B: 2, C: 3, D: 4}
    blank: [0]
    description: From A, almost all fat, to D, extremely dense.
    code: SCT.BreastComposition
    grade_codes:
      [SCT.AlmostEntirelyFat, SCT.ScatteredFibroglandularDensities, SCT.HeterogeneouslyDense, SCT.ExtremelyDense]
