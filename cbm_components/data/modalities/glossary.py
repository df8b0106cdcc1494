"""The shipped concepts in plain words, with their standard codes."""

from cbm_components.data.terms import Term

NODULE_TERMS = {
    "obvious": Term("Obvious", "Easy to see against the lung, not subtle."),
    "calcification": Term("Calcification", "Holds calcium, in any pattern.", "DCM.Calcium"),
    "round": Term("Round", "Nearer to a sphere than to an oval or a line.", "SCT.RoundShape"),
    "well_defined_margin": Term("Well-defined margin", "A sharp edge against the lung.", "SCT.WellDefined"),
    "lobulation": Term("Lobulation", "An outline that bulges in lobes.", "DCM.Lobulated"),
    "spiculation": Term("Spiculation", "Fine strands that radiate from the edge.", "DCM.Spiculated"),
    "large": Term("Large", "10 mm or more across.", "SCT.Large"),
}
_MASS = {
    "round": Term("Round", "Shaped like a ball.", "SCT.RoundShape"),
    "oval": Term("Oval", "Shaped like an egg.", "SCT.OvoidShapeOval"),
    "lobulated": Term("Lobulated", "An outline with a few gentle bulges.", "SCT.Lobular"),
    "irregular": Term("Irregular", "A shape that is not round, oval or lobulated.", "SCT.Irregular"),
    "architectural_distortion": Term(
        "Architectural distortion", "Tissue drawn in, with no definite mass.", "SCT.ArchitecturalDistortionOfBreast"
    ),
    "lymph_node": Term("Lymph node", "Bean-shaped, with a fatty notch.", "SCT.IntramammaryLymphNode"),
    "focal_asymmetric_density": Term(
        "Focal asymmetry", "A small dense area without the borders of a mass.", "SCT.FocalAsymmetricBreastTissue"
    ),
    "asymmetric_breast_tissue": Term(
        "Asymmetric tissue", "More tissue here than in the other breast.", "SCT.AsymmetricBreastTissue"
    ),
    "circumscribed": Term("Circumscribed margin", "A sharp edge nearly all the way round.", "SCT.CircumscribedLesion"),
    "obscured": Term("Obscured margin", "An edge hidden by overlying tissue.", "SCT.ObscuredLesion"),
    "microlobulated": Term("Microlobulated margin", "An edge with many small bulges.", "SCT.MicrolobulatedLesion"),
    "ill_defined": Term("Ill-defined margin", "An edge that fades into the tissue.", "SCT.IndistinctLesion"),
    "spiculated": Term("Spiculated margin", "Lines that radiate from the mass.", "SCT.SpiculatedLesion"),
}
_CALCIFICATIONS = {
    "punctate": Term("Punctate", "Round dots under 0.5 mm.", "SCT.PunctateCalcification"),
    "amorphous": Term("Amorphous", "Too small and hazy to have a shape.", "SCT.AmorphousCalcification"),
    "pleomorphic": Term("Pleomorphic", "Irregular, and of varied size and shape.", "SCT.HeterogeneousCalcification"),
    "fine_linear_branching": Term(
        "Fine linear or branching", "Thin, broken lines that may fork.", "SCT.FineLinearBranchingCastingCalcification"
    ),
    "round_and_regular": Term("Round and regular", "Smooth and round.", "SCT.RoundShapedCalcification"),
    "lucent_center": Term("Lucent center", "Smooth, and dark in the middle.", "SCT.LucentCenteredCalcification"),
    "eggshell": Term("Eggshell", "A thin rim, as on the surface of a ball.", "SCT.EggshellCalcification"),
    "coarse": Term("Coarse", "Large and lumpy, like popcorn.", "SCT.CoarsePopcornLikeCalcification"),
    "dystrophic": Term("Dystrophic", "Large and irregular, as after injury.", "SCT.DystrophicCalcification"),
    "large_rodlike": Term("Large rod-like", "Smooth rods along the ducts.", "SCT.LargeRodLikeCalcification"),
    "vascular": Term("Vascular", "Parallel tracks along a vessel.", "SCT.VascularCalcificationRadiographicFinding"),
    "skin": Term("Skin", "In the skin, often dark in the middle.", "SCT.CalcifiedSkinOfBreast"),
    "clustered": Term("Clustered", "Several within a small area.", "SCT.GroupedCalcificationDistribution"),
    "linear": Term("Linear", "Arranged in a line.", "SCT.LinearCalcificationDistribution"),
    "segmental": Term("Segmental", "In a wedge that follows a duct.", "SCT.SegmentalCalcificationDistribution"),
    "regional": Term("Regional", "Over a large area, not along a duct.", "SCT.RegionalCalcificationDistribution"),
    "diffusely_scattered": Term("Diffuse", "Scattered through the breast.", "SCT.DiffuseCalcificationDistribution"),
}
_DENSITY = Term(
    "Breast density",
    "A grade, from 0 (A, almost all fat) to 1 (D, extremely dense).",
    "SCT.BreastComposition",
    (("A", 0), ("B", 1 / 3), ("C", 2 / 3), ("D", 1)),
    # CID 6000, Overall Breast Composition
    ("SCT.AlmostEntirelyFat", "SCT.ScatteredFibroglandularDensities", "SCT.HeterogeneouslyDense", "SCT.ExtremelyDense"),
)
BREAST_TERMS = {**_MASS, **_CALCIFICATIONS, "breast_density": _DENSITY}
for _name in ("round", "oval", "lobulated", "irregular"):
    BREAST_TERMS[_name] = BREAST_TERMS[_name]._replace(group="Shape", is_exclusive=True)
for _name in ("circumscribed", "obscured", "microlobulated", "ill_defined", "spiculated"):
    BREAST_TERMS[_name] = BREAST_TERMS[_name]._replace(group="Margin")
for _name in ("clustered", "linear", "segmental", "regional", "diffusely_scattered"):
    BREAST_TERMS[_name] = BREAST_TERMS[_name]._replace(group="Distribution", is_exclusive=True)
