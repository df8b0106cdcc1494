"""A plugin with which pydicom decodes JPEG through libjpeg-turbo, be it lossless or of 12 bits.

Of pydicom's own plugins for these, pylibjpeg-libjpeg is under the GPL, and GDCM aborts the process on a damaged stream.
"""

import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "cbm-components"
SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)

_END_OF_IMAGE = b"\xff\xd9"
_MOST_PADDING = 1024


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    from imagecodecs import jpeg8_decode

    if _END_OF_IMAGE not in stream[-_MOST_PADDING:]:  # the decoder would make up the rest
        raise ValueError("the JPEG stream is cut short")
    # Naming one color space for both leaves the samples as they are. pydicom converts them as the header says.
    as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if runner.samples_per_pixel == 3 else {}
    pixels = jpeg8_decode(stream, **as_stored)
    if as_stored:
        runner.set_option("planar_configuration", 0)
    if np.atleast_3d(pixels).shape != (runner.rows, runner.columns, runner.samples_per_pixel):
        raise ValueError(f"the JPEG stream has the shape {pixels.shape}, unlike its header")
    return pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
