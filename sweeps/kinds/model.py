"""What the kinds without a policy share: their trials and baselines change keys of the study's own sections."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError
from sim_engine.base.errors import suggest
from sim_engine.base.overrides import split_keys
from sweeps.study.schema import Settings, Study


class ModelStudy(Study):
    """Equal models have equal settings, however they were written."""

    variable_keys: ClassVar[tuple[str, ...]]  # a candidate may set these; one without a dot switches a section

    @abstractmethod
    def own_settings(self) -> dict[str, Any]:
        """The settings at the top of the study, which candidates change."""

    @abstractmethod
    def resolved(self, settings: Settings) -> Settings:
        """Check the settings, and give each value the form in which the model holds it."""

    def allowed_keys(self, changes: Settings) -> tuple[str, ...]:
        """`variable_keys`, and any further keys that depend on the study."""
        return self.variable_keys

    def unread(self, settings: Settings) -> dict[str, str]:
        """The keys that have no effect with these settings, each with the reason."""
        return {}

    def label(self, baseline: Settings) -> str:
        changes = " ".join(f"{key}={value}" for key, value in baseline.items() if key != "label")
        return str(baseline.get("label") or changes or "unchanged")

    def candidate(self, baseline: Settings | None, params: Settings) -> tuple[Settings, None]:
        settings = self.changed(baseline or params)
        with suppress(InputError):  # only the corners were checked; the simulations of this point fail and say why
            return self.resolved(settings), None
        return settings, None

    def changed(self, changes: Settings) -> dict[str, Any]:
        switched_off = {key for key, value in changes.items() if "." not in key and value is False}
        return split_keys(self.own_settings() | dict(changes), {"label", *switched_off})[1]

    def check_baseline(self, place: int) -> None:
        self._checked(split_keys(self.baselines[place], {"label"})[1], "baselines", place)

    def check_trial(self, params: Settings) -> Settings:
        return self._checked(params, "space")

    def check_all_read(self, candidates: Iterable[Settings]) -> None:
        """Refuse a key at the top of the study that has no effect in any of these trials and baselines."""
        unread = [self.unread(self.changed(changes)) for changes in candidates]
        for key, why in unread[0].items():
            if all(key in others for others in unread):
                raise BadKeyError(tuple(key.split(".")), f"{why} Drop it.")

    def naming_case(self, problem: str, changes: Settings) -> str:
        """Add to a message which trial or baseline it is about."""
        return f"{problem} This is with {self.label(changes)}." if changes else problem

    def _checked(self, changes: Settings, *where: str | int) -> Settings:
        for key, value in changes.items():
            if key not in (keys := self.allowed_keys(changes)):
                raise BadKeyError((*where, key), f"a {self.kind} study cannot vary it. {suggest(key, keys)}")
            if "." not in key and not isinstance(value, bool):
                raise BadKeyError((*where, key), "give true or false, or set its keys.")
            if "." in key and changes.get(section := key.partition(".")[0]) is False:
                problem = f"{section} is false there. Drop it, or say with 'when' where it applies."
                raise BadKeyError((*where, key), problem)
        try:
            settings = self.changed(changes)
            for key, why in self.unread(settings).items():
                if key in changes:
                    raise BadKeyError(tuple(key.split(".")), why)
            return self.resolved(settings)
        except BadKeyError as error:
            if (key := ".".join(map(str, error.key))) not in changes:
                raise BadKeyError(error.key, self.naming_case(error.problem, changes)) from None
            may_be_conditional = where == ("space",) and len(changes) > 1
            hint = " If it applies to some choices only, say which with 'when'." if may_be_conditional else ""
            raise BadKeyError((*where, key), error.problem + hint) from None
