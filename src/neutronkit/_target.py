"""The NPUs that a model can be partitioned for."""

_TARGETS = ("imxrt700",)


class NeutronTargetSpec:
    """One Neutron NPU, by the name that NXP's SDK gives it. The SDK is not consulted."""

    def __init__(self, target: str) -> None:
        if target not in _TARGETS:
            raise ValueError(
                f"`{target}` is not a valid target. Choose from: {', '.join(_TARGETS)}."
            )
        self._name = target

    def get_name(self) -> str:
        return self._name

    def is_subsystem(self) -> bool:
        """False for Neutron-C, the kind that microcontrollers have."""
        return False

    def get_hw_version(self) -> int:
        """2 stands for the N3 generation."""
        return 2

    def get_num_macs(self) -> int:
        """From the configuration of NXP's simulator, like `get_num_pipes`; unverified on a chip."""
        return 8

    def get_num_pipes(self) -> int:
        return 8
