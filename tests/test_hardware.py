import pytest
import torch

from wasp_pose.core.errors import UserError
from wasp_pose.networks.hardware import compute_dtype, require_kernels

PYPI_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


def test_a_v100_is_told_which_torch_it_needs():
    with pytest.raises(UserError, match=r"sm_70.*torch==2\.14.*cu126"):
        require_kernels((7, 0), PYPI_BUILD)
    require_kernels((8, 9), PYPI_BUILD)
    require_kernels((7, 0), ["sm_50", "sm_70", "sm_90"])


def test_a_gpu_that_only_emulates_bf16_gets_fp16(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation
    )
    assert compute_dtype(torch.device("cuda")) == torch.float16
