"""The choice of a device, on a machine whose GPUs are simulated."""

import pytest
import torch

from nextitem.base import processes
from nextitem.base.errors import InputError
from nextitem.base.hardware import choose_device
from nextitem.base.settings import DeviceSettings


@pytest.fixture
def selected(monkeypatch):
    """Two GPUs of compute capability 8.6. Gives the numbers of those that have been selected."""
    answers = {"is_available": True, "device_count": 2, "current_device": 0, "get_device_capability": (8, 6)}
    for name, value in (answers | {"get_device_name": "Old GPU", "get_arch_list": ["sm_80"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch.cuda, "set_device", (numbers := []).append)
    return numbers


@pytest.mark.parametrize(
    ("targets", "device"), [(["sm_80"], "cuda"), (["compute_75"], "cuda"), (["sm_75", "sm_89", "sm_90a"], "cpu")]
)
def test_auto_takes_only_a_gpu_that_torch_supports(selected, monkeypatch, targets, device):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: targets)
    assert choose_device(DeviceSettings()).type == device
    if device == "cpu":
        with pytest.raises(InputError, match="does not support the Old GPU"):
            choose_device(DeviceSettings(device="cuda"))


def test_under_torchrun_only_a_stage_that_uses_a_gpu_selects_one(selected, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {
        "init_process_group": 0,
        "destroy_process_group": 0,
        "get_rank": 0,
        "get_world_size": 1,
    }.items():
        monkeypatch.setattr(torch.distributed, name, lambda *_, value=value: value)
    with processes.together():
        assert (choose_device(DeviceSettings(device="cpu")).type, selected) == ("cpu", [])
        assert (choose_device(DeviceSettings()).type, selected) == ("cuda", [1])
