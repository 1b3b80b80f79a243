"""Converting adapted models of format 2. Only the GMM of each is kept."""

from datetime import date

import msgspec

from voxlatch.models.background import Voiceprint
from voxlatch.models.speaker_gmm import SpeakerGmms
from voxlatch.models.supervector import Supervector
from voxlatch.numeric.quantized import QuantizedArray
from voxlatch.recognition.adaptation import AdaptationState
from voxlatch.roster.legacy.models import UNKNOWN_NOISE, StoredVoiceprint2

_MAX_STORED_FLOAT = 1e6


class _StoredState(msgspec.Struct):
    day: date
    today_s: float
    seconds: float
    lessons: dict[str, QuantizedArray]


class StoredAdaptation2(msgspec.Struct):
    voiceprint: StoredVoiceprint2
    learnt: _StoredState

    def convert(self) -> tuple[Voiceprint, AdaptationState]:
        """Return the current types.

        This format has no checksum, so damage raises `ValueError`, `KeyError` or `zlib.error`.
        """
        stored, state, gmm = self.voiceprint, self.learnt, None
        if name := next((name for name in ("own", "gmm") if name in stored.models), None):
            gmm = msgspec.msgpack.decode(stored.models[name], type=Supervector | SpeakerGmms)
        converted = (
            Voiceprint(
                None,
                gmm,
                None,
                stored.seconds,
                UNKNOWN_NOISE,
                stored.few_words,
                adapted_fraction=stored.learnt,
            ),
            AdaptationState(
                state.day,
                state.today_s,
                state.seconds,
                {"gmm": state.lessons[name]} if name else {},
            ),
        )
        _validate_values(converted)
        return converted


def _validate_values(value: object) -> None:
    """Decompress every array in `value`, and check the range of every float."""
    if isinstance(value, QuantizedArray):
        value.decode_integers()
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _validate_values(item)
    elif isinstance(value, float) and not abs(value) < _MAX_STORED_FLOAT:
        raise ValueError(f"the value {value} is out of range")
