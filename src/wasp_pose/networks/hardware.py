"""What this machine runs fastest."""

import torch

from wasp_pose.core.errors import UserError, suggestion

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
VOLTA_INSTALL = (
    "pip install --force-reinstall 'torch==2.14.*' torchvision "
    "--index-url https://download.pytorch.org/whl/cu126"
)


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    require_kernels(torch.cuda.get_device_capability(), torch.cuda.get_arch_list())
    return torch.device("cuda", torch.cuda.current_device())


def require_kernels(capability: tuple[int, int], architectures: list[str]) -> None:
    """Refuse a GPU that is older than all of the `sm_XY` that PyTorch was built for."""
    built = [int(name[3:].rstrip("af")) for name in architectures if name.startswith("sm_")]
    if built and 10 * capability[0] + capability[1] < min(built):
        raise UserError(
            f"This PyTorch has no kernels for your GPU (sm_{capability[0]}{capability[1]}). "
            f"Install the build that has: {VOLTA_INSTALL}"
        )


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """bf16 where it is native (emulated, it is slower than fp32), fp16 on other GPUs, else fp32."""
    if precision != "auto":
        if precision not in DTYPES:
            raise UserError(f"There is no precision '{precision}'. {suggestion(precision, DTYPES)}")
        return DTYPES[precision]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
