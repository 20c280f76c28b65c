"""Stand-ins for Triton's two functions, on [domains, groups, rows, C]."""

import torch


def normalise(x, weight, bias, eps, out):
    variance, mean = torch.var_mean(x.float(), 2, correction=0, keepdim=True)
    out.copy_((x - mean) * (variance + eps).rsqrt() * weight[:, None, None] + bias[:, None, None])
    return torch.stack([mean, variance])


def differentiate(grad, x, weight, statistics, eps, out):
    inverse_deviation = (statistics[1] + eps).rsqrt()
    unit = (x - statistics[0]) * inverse_deviation
    sums = torch.stack([grad.float(), grad * unit]).sum(3, keepdim=True)
    explained = (sums[0] + unit * sums[1]) / x.shape[2]
    out.copy_((grad - explained) * weight[:, None, None] * inverse_deviation)
    return sums
