"""The one way in to MONAI Label, with all that its release 0.8.5 needs to run here.

Its app and endpoints import every datastore that it has, and through them a pydicom-seg that fails beside pydicom 3,
and ITK, whose mere presence changes what MONAI's `LoadImage` returns. We use none of those datastores, so empty modules
take their place and their libraries need not be installed.
"""

import sys
from types import ModuleType
from typing import Any

_UNUSED = {
    "monailabel.datastore.dicom": ["DICOMWebDatastore", "DICOMwebClientX"],
    "monailabel.datastore.dsa": ["DSADatastore"],
    "monailabel.datastore.local": ["LocalDatastore"],
    "monailabel.datastore.xnat": ["XNATDatastore"],
    "monailabel.datastore.utils.convert": ["binary_to_image", "nifti_to_dicom_seg"],
    "dicomweb_client": ["DICOMwebClient"],
    "dicomweb_client.ext.gcp.session_utils": ["create_session_from_gcp_credentials"],
    "dicomweb_client.session_utils": ["create_session_from_user_pass"],
    "schedule": [],
    "timeloop": ["Timeloop"],
}
_absent = [name for name in _UNUSED if name not in sys.modules]
for _name in _absent:
    sys.modules[_name] = ModuleType(_name)
    vars(sys.modules[_name]).update(dict.fromkeys(_UNUSED[_name]))
try:
    import setuptools  # noqa: F401  # supplies distutils from Python 3.12 on
    from monailabel.config import settings
    from monailabel.endpoints import activelearning, datastore, infer, info
    from monailabel.interfaces.app import MONAILabelApp
    from monailabel.interfaces.datastore import Datastore
    from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
    from monailabel.interfaces.tasks.strategy import Strategy
    from monailabel.interfaces.tasks.train import TrainTask
    from monailabel.interfaces.utils.app import apps
finally:
    for _name in _absent:
        del sys.modules[_name]

__all__ = ["ROUTERS", "Datastore", "InferTask", "InferType", "MONAILabelApp", "Strategy", "TrainTask", "register"]

# Not its training routes, whose job would start a second app without the modules above.
ROUTERS = (info.router, infer.router, activelearning.router, datastore.router)

settings.MONAI_LABEL_SESSIONS = False  # uploads, kept in the home folder


def register(app: Any) -> None:
    """Make `app` the one that MONAI Label's endpoints call, in place of a `main.py` in an app folder."""
    apps[f"{settings.MONAI_LABEL_APP_DIR}{settings.MONAI_LABEL_STUDIES}"] = app
