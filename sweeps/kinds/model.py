"""Kinds without a policy, whose trials and baselines change the keys of some of the study's sections."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, Section
from sim_engine.base.errors import suggest
from sweeps.kinds.kind import Kind, Settings
from sweeps.study.schema import Study

NO_POLICY = ("slurm_conf", "slurm_dumps", "policy", "plugins", "training")


class Model(Kind):
    """Settings are dotted keys. Equal models have equal settings, however they were written."""

    keys: ClassVar[tuple[str, ...]]  # that a trial or baseline may set; one without a dot switches a section

    @abstractmethod
    def own_settings(self, study: Study) -> dict[str, Any]:
        """Those at the top of the study."""

    @abstractmethod
    def resolved(self, settings: Settings) -> Settings:
        """Checked, and with each value as the model holds it."""

    def keys_in(self, study: Study, changes: Settings) -> tuple[str, ...]:
        """`keys`, and any that depend on the study."""
        return self.keys

    def unread(self, settings: Settings) -> dict[str, str]:
        """The keys that change nothing in these settings, and why, unless `resolved` refuses such keys."""
        return {}

    def label(self, baseline: Settings) -> str:
        changes = " ".join(f"{key}={value}" for key, value in baseline.items() if key != "label")
        return str(baseline.get("label") or changes or "unchanged")

    def candidate(self, study: Study, baseline: Settings | None, params: Settings) -> tuple[Settings, None]:
        settings = self.changed(study, baseline or params)
        with suppress(InputError):  # between the corners, which were checked: its simulations then fail and say why
            return self.resolved(settings), None
        return settings, None

    def check_baseline(self, study: Study, place: int) -> None:
        changes = {key: value for key, value in study.baselines[place].items() if key != "label"}
        self._checked(study, changes, "baselines", place)

    def check_trial(self, study: Study, params: Settings) -> Settings:
        return self._checked(study, params, "space")

    def check_all_read(self, cases: Iterable[Settings]) -> None:
        """A key at the top may serve some trials or baselines only, but must serve one."""
        unread = [self.unread(case) for case in cases]
        for key, why in unread[0].items():
            if all(key in others for others in unread):
                raise BadKeyError(tuple(key.split(".")), f"{why} Drop it.")

    def changed(self, study: Study, changes: Settings) -> dict[str, Any]:
        off = {key for key, value in changes.items() if "." not in key and value is False}
        settings = self.own_settings(study) | {key: value for key, value in changes.items() if key != "label"}
        return {key: value for key, value in settings.items() if key.partition(".")[0] not in off}

    def _checked(self, study: Study, changes: Settings, *where: str | int) -> Settings:
        for key, value in changes.items():
            if key not in (keys := self.keys_in(study, changes)):
                raise BadKeyError((*where, key), f"a {self.name} study cannot vary it. {suggest(key, keys)}")
            if "." not in key and not isinstance(value, bool):
                raise BadKeyError((*where, key), "give true or false, or set its keys.")
            if "." in key and changes.get(section := key.partition(".")[0]) is False:
                raise BadKeyError(
                    (*where, key), f"{section} is false there. Drop it, or say with 'when' where it applies."
                )
        try:
            settings = self.changed(study, changes)
            for key, why in self.unread(settings).items():
                if key in changes:
                    raise BadKeyError(tuple(key.split(".")), why)
            return self.resolved(settings)
        except BadKeyError as error:
            if (key := ".".join(map(str, error.key))) in changes:
                hint = " If it applies to some choices only, say which with 'when'." * (where == ("space",))
                raise BadKeyError((*where, key), error.problem + hint * (len(changes) > 1)) from None
            case = f" This is with {self.label(changes)}." * bool(changes)
            raise BadKeyError(error.key, error.problem + case) from None


def dotted(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}.{key}": value for key, value in values.items()}


def keys_of(name: str, section: type[Section]) -> tuple[str, ...]:
    return tuple(dotted(name, section.model_fields))
