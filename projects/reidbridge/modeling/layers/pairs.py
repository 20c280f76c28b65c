"""Which batch norm follows which convolution."""

from torch import Tensor, nn


def output_and_pairs(network: nn.Module, images: Tensor) -> tuple[Tensor, dict[str, str]]:
    """The pairs are the name of each norm, and of the convolution whose output it takes."""
    names = {module: name for name, module in network.named_modules()}
    outputs: dict[Tensor, str] = {}
    pairs: dict[str, str] = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[output] = names[module]
        elif inputs[0] in outputs:
            pairs[names[module]] = outputs[inputs[0]]

    layers = [module for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    output = network(images)
    for hook in hooks:
        hook.remove()
    return output, pairs
