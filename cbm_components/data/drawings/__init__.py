"""Drawn lesions whose concepts are known. They teach the concepts, and they are the built-in cohort."""

from cbm_components.data.drawings.calcifications import CALCIFICATIONS
from cbm_components.data.drawings.masses import MASS
from cbm_components.data.drawings.nodules import NODULE
from cbm_components.data.drawings.ultrasound import ULTRASOUND

SUBJECTS = {"lidc": NODULE, "mass": MASS, "calc": CALCIFICATIONS, "ultrasound": ULTRASOUND}
