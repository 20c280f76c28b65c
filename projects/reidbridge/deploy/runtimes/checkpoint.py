"""A checkpoint in torch, in float32 whatever the caller has set."""

from pathlib import Path

import numpy as np
import torch

from reidbridge.deploy.network import Network
from reidbridge.device import autocast, choose_device, exact_float32, memory_advice


class CheckpointRuntime:
    def __init__(self, path: Path, device: str) -> None:
        self.device, network = choose_device(device), Network(path)
        self.resize, self.width, self.model_id = network.resize, network.width, network.identifier
        self.guide_width = network.guide_width
        with memory_advice("loading the model", "Choose another device, such as cuda:1 or cpu."):
            self.network = network.to(self.device).to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        remedy = f"Lower --batch-size (Embedder's batch_size) from {len(pixels)}."
        with memory_advice("embedding", remedy), exact_float32(), autocast(self.device, None):
            batch = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).float()
            return self.network(batch).cpu().numpy()
