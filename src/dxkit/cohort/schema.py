"""What a model expects of a table."""

import msgspec

MEASUREMENTS = "measurements"
"""The name of the input that all numeric and categorical columns make up together."""


class Feature(msgspec.Struct, frozen=True):
    """A numeric column or, if it has `levels`, a categorical one."""

    name: str
    levels: tuple[str, ...] = ()
    from_labs: bool = False
    """Whether it is a test from an export of lab results, which a later export may lack."""


class Schema(msgspec.Struct, frozen=True):
    """The classes of a cohort and the columns that describe a case."""

    classes: tuple[str, ...]
    positive: str | None
    features: tuple[Feature, ...]
    pictures: tuple[str, ...]

    @property
    def inputs(self) -> list[str]:
        """The name of each input, which is fitted apart and then fused."""
        return [MEASUREMENTS] * bool(self.features) + list(self.pictures)

    @property
    def columns(self) -> list[str]:
        """The name of each feature, then of each column of pictures."""
        return [feature.name for feature in self.features] + list(self.pictures)

    @property
    def lab_tests(self) -> list[str]:
        return [feature.name for feature in self.features if feature.from_labs]

    @property
    def reported(self) -> list[int]:
        """The classes that get a curve: the positive one of two, or all of several."""
        if len(self.classes) == 2 and self.positive is not None:
            return [self.classes.index(self.positive)]
        return list(range(len(self.classes)))
