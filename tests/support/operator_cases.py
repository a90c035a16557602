"""Small models, each around one operator or one way of writing it, that must be delegated whole."""

import torch
import torch.nn.functional as F
from torch import nn

from support.exported import Case

IMAGE = (2, 4, 7, 6)
SIGNAL = (2, 4, 9)


def layer(module, shape=IMAGE):
    return Case(lambda x, m: m(x), shape, m=module)


def norm(kind, channels, variance=None, **options):
    module = kind(channels, **options)
    module.running_mean.normal_(0, 0.5)
    module.running_var.uniform_(0.5, 2) if variance is None else module.running_var.fill_(variance)
    if module.affine:
        nn.init.uniform_(module.weight, -1.5, 1.5)
        nn.init.normal_(module.bias, 0, 0.5)
    return module


def uneven(module):
    """Its output channels are 100 times apart in size."""
    module.weight.data[:, 0] *= 100
    return module


def dead_channel():
    module = nn.Conv2d(4, 3, 1)
    module.weight.data[1] *= 1e-9
    module.bias.data[1] = 40.0
    return module


def frozen(x, m):
    with torch.no_grad():
        y = m(x)
    return y.relu()


def convolutions():
    return {
        "no_grad": Case(frozen, IMAGE, m=nn.Conv2d(4, 2, 1)),
        "plain": layer(nn.Conv2d(4, 5, 3)),
        "strided_dilated": layer(nn.Conv2d(4, 5, (3, 2), (2, 1), (2, 1), (1, 2), bias=False)),
        "depthwise": layer(nn.Conv2d(4, 4, 3, padding=1, groups=4)),
        "multiplier": layer(nn.Conv2d(4, 8, 3, groups=4)),
        "grouped_relu": layer(nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.ReLU())),
        "twelve_groups": layer(nn.Conv2d(24, 24, 1, groups=12), (1, 24, 3, 3)),
        "same_even": layer(nn.Conv2d(1, 16, (32, 1), padding="same"), (1, 1, 256, 1)),
        "valid": layer(nn.Conv2d(4, 2, 2, padding="valid")),
        "reflect": layer(nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect")),
        "unbatched": layer(nn.Conv2d(4, 2, 3), IMAGE[1:]),
        "dead_channel": layer(dead_channel()),
        "one_element_lists": Case(
            lambda x, w: F.conv2d(x, w, None, [2], [1], [1]), IMAGE, w=torch.randn(3, 4, 3, 3)
        ),
        "same_1d": Case(
            lambda x, m: m(x + 3), (1, 1, 12), m=nn.Conv1d(1, 1, 3, dilation=2, padding="same")
        ),
        "causal_1d": Case(
            lambda x, m: m(F.pad(x + 3, (4, 0))), (1, 1, 12), m=nn.Conv1d(1, 1, 3, dilation=2)
        ),
        "weight_norm": layer(
            nn.utils.parametrizations.weight_norm(nn.Conv1d(16, 16, 5, groups=4)), (1, 16, 9)
        ),
        "transposed": layer(uneven(nn.ConvTranspose2d(4, 6, 3, stride=2))),
        "transposed_groups": layer(uneven(nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2))),
        "transposed_padded": layer(nn.ConvTranspose2d(1, 2, 3, 2, 1, 1), (1, 1, 4, 4)),
        "transposed_1d": layer(nn.ConvTranspose1d(4, 3, 4, 2, 1), SIGNAL),
        "norm_2d": layer(norm(nn.BatchNorm2d, 4)),
        "norm_1d": layer(norm(nn.BatchNorm1d, 4, affine=False), SIGNAL),
        "norm_flat": layer(norm(nn.BatchNorm1d, 5), (3, 5)),
        "then_sigmoid": layer(nn.Sequential(nn.Conv2d(4, 3, 1), nn.Sigmoid())),
        "then_tanh": layer(nn.Sequential(nn.Conv2d(4, 3, 1), nn.Tanh())),
        "after_sigmoid": layer(nn.Sequential(nn.Sigmoid(), nn.Conv2d(4, 3, 1))),
        "relu_after_cat": Case(
            lambda x, a, b: torch.cat([a(x), b(x)], 1).relu(),
            IMAGE,
            a=nn.Conv2d(4, 2, 1),
            b=nn.Conv2d(4, 3, 1),
        ),
    }


def products():
    return {
        "linear": layer(nn.Linear(9, 5), (3, 9)),
        "linear_rank_1": layer(nn.Linear(9, 5), (9,)),
        "linear_rank_3_relu": layer(nn.Sequential(nn.Linear(9, 5, bias=False), nn.ReLU()), SIGNAL),
        "linear_transposed": Case(lambda x, m: m(x.mT.contiguous()), SIGNAL, m=nn.Linear(4, 5)),
        "matmul_by_constants": Case(lambda x, w: x @ w, IMAGE, w=torch.randn(4, 6, 2)),
        "linear_plus_constant": Case(
            lambda x, m, c: m(x) + c, (3, 9), m=nn.Linear(9, 5), c=torch.randn(5)
        ),
        "linear_by_input": Case(F.linear, (3, 9), (5, 9), (5,)),
        "flatten_linear": layer(nn.Sequential(nn.Conv2d(4, 3, 3), nn.Flatten(), nn.Linear(60, 4))),
        "addmm": Case(
            lambda x, b, w: torch.addmm(b, x, w, beta=0.5, alpha=-2),
            (3, 9),
            b=torch.randn(1, 5),
            w=torch.randn(9, 5),
        ),
        "addmm_of_inputs": Case(
            lambda b, x, w: torch.addmm(b, x, w, beta=2), (3, 5), (3, 9), (9, 5)
        ),
        "mm": Case(lambda x, w: torch.mm(x, w), (3, 9), w=torch.randn(9, 5)),
        "constant_on_the_left": Case(lambda x, w: w @ x, SIGNAL, w=torch.randn(3, 4)),
        "by_vector": Case(lambda x, w: x @ w, SIGNAL, w=torch.randn(9)),
        "bmm": Case(lambda a, b: torch.bmm(a.relu(), b), SIGNAL, (2, 9, 3)),
        "matmul_broadcast": Case(torch.matmul, IMAGE, (4, 6, 2)),
        "matmul_by_matrix": Case(torch.matmul, SIGNAL, (9, 2)),
        "gram": Case(lambda x: x @ x.mT, SIGNAL),
        "attention": Case(F.scaled_dot_product_attention, *[(1, 2, 5, 4)] * 3),
    }


def pools():
    return {
        "max": layer(nn.MaxPool2d(3, 2, 1)),
        "max_defaults": Case(lambda x: F.max_pool2d(x, [2]), IMAGE),
        "max_ceil_negative": Case(
            lambda x: F.max_pool2d(-x.abs() - 1, 2, 2, ceil_mode=True), (1, 32, 23, 23)
        ),
        "max_1d": layer(nn.MaxPool1d(2), SIGNAL),
        "max_unbatched": layer(nn.MaxPool2d(2), IMAGE[1:]),
        "average_defaults": Case(lambda x: F.avg_pool2d(x, 2), IMAGE),
        "average_padded": layer(nn.AvgPool2d(3, 2, 1)),
        "average_without_pad": layer(nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
        "average_without_pad_strided": layer(nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
        "average_ceil": layer(nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
        "average_1d": layer(nn.AvgPool1d(3, 2), SIGNAL),
        "adaptive": layer(nn.AdaptiveAvgPool2d((1, 2))),
        "adaptive_uneven": layer(nn.AdaptiveAvgPool2d(4)),
        "adaptive_global": Case(lambda x: F.adaptive_avg_pool2d(x + 2, 1), IMAGE),
        "adaptive_1d": layer(nn.AdaptiveAvgPool1d(3), SIGNAL),
        "adaptive_max": layer(nn.AdaptiveMaxPool2d(1)),
        "adaptive_max_1d": layer(nn.AdaptiveMaxPool1d(1), SIGNAL),
        "nearest": layer(nn.Upsample(scale_factor=(2, 4))),
        "nearest_rounded": layer(nn.Upsample(scale_factor=2.1)),
        "nearest_exact": layer(nn.Upsample(scale_factor=2, mode="nearest-exact")),
        "nearest_1d": layer(nn.Upsample(scale_factor=2), SIGNAL),
        "bilinear": layer(nn.Upsample(size=(14, 12), mode="bilinear")),
        "pooled_and_spread": Case(
            lambda x: x + F.interpolate(x.mean((2, 3), True), x.shape[2:], mode="bilinear"), IMAGE
        ),
        "bilinear_from_one_row": layer(
            nn.Upsample(size=(5, 11), mode="bilinear", align_corners=True), (1, 4, 1, 6)
        ),
        "bilinear_corners": layer(nn.Upsample(size=(13, 21), mode="bilinear", align_corners=True)),
        "mean": Case(lambda x: (x + 2).mean((-1, 1), keepdim=True), IMAGE),
        "mean_of_many": Case(lambda x: (x + 5).mean((-2, -1)), (1, 256, 400)),
        "mean_of_all": Case(lambda x: x.abs().mean(), IMAGE),
        "sum": Case(lambda x: x.sum(2), IMAGE),
        "sum_of_all": Case(lambda x: x.sigmoid().sum(), IMAGE),
        "amax": Case(lambda x: x.amax((0, 2)), IMAGE),
        "amin": Case(lambda x: x.amin(), IMAGE),
        "max_dim": Case(lambda x: x.max(1, keepdim=True)[0], IMAGE),
        "softmax": layer(nn.Softmax(-1), SIGNAL),
        "softmax_channels": layer(nn.Softmax(1)),
    }


def arithmetic():
    return {
        "add": Case(lambda a, b: a + b, IMAGE, (6,)),
        "add_itself": Case(lambda x: x + x, IMAGE),
        "add_alpha": Case(lambda a, b: torch.add(a, b, alpha=-0.5), IMAGE, IMAGE),
        "add_integers": Case(lambda x, c: x + c, IMAGE, c=torch.arange(6)),
        "sub": Case(lambda a, b: torch.sub(a, b, alpha=2), (4, 1, 1), IMAGE),
        "number_minus": Case(lambda x: 1 - x, IMAGE),
        "times_number": Case(lambda x: x * 3.0, IMAGE),
        "divided": Case(lambda x: x / 7, IMAGE),
        "divided_by_constant": Case(lambda x, c: x / c, IMAGE, c=torch.rand(4, 1, 1) + 0.5),
        "mul": Case(lambda a, b: (a * 20) * (b * 30), IMAGE, IMAGE),
        "square": Case(lambda x: x**2, IMAGE),
        "maximum": Case(torch.maximum, IMAGE, (7, 6)),
        "minimum_of_constant": Case(lambda x, c: torch.min(c, x), IMAGE, c=torch.randn(6)),
        "prelu": layer(nn.PReLU()),
        "prelu_per_channel": Case(lambda x, w: F.prelu(x, w).relu(), IMAGE, w=torch.randn(4)),
        "relu": layer(nn.ReLU(inplace=True)),
        "relu6": Case(lambda x: F.relu6(x * 4), IMAGE),
        "relu6_of_shared": Case(lambda x: (F.relu6(y := x * 4), y), IMAGE),
        "clamp": Case(lambda x: x.clamp(-0.5, 1.5), IMAGE),
        "clamp_above": Case(lambda x: x.clamp_max(0.3), IMAGE),
        "leaky_relu": Case(F.leaky_relu, IMAGE),
        "hardswish": layer(nn.Hardswish(inplace=True)),
        "hardsigmoid": layer(nn.Hardsigmoid()),
        "silu": layer(nn.SiLU(inplace=True)),
        "glu": layer(nn.GLU(1)),
        "abs": Case(torch.abs, IMAGE),
        "neg": Case(torch.neg, IMAGE),
        "rsqrt": Case(lambda x: (x.abs() + 1).rsqrt(), IMAGE),
        "squeeze_excite": Case(
            lambda x, m: x * m(x.mean((2, 3))).sigmoid()[:, :, None, None].expand_as(x),
            IMAGE,
            m=nn.Linear(4, 4),
        ),
    }


def absent_from_tflite_micro():
    return {
        "exp": Case(lambda x: (x / 2).exp(), IMAGE),
        "log": Case(lambda x: (x.abs() + 1).log(), IMAGE),
        "elu": layer(nn.ELU(0.7)),
        "hardtanh": layer(nn.Hardtanh()),
        "clamp_0_1": Case(lambda x: x.clamp(0, 1), IMAGE),
    }


def assign_to_slices(x):
    y = x * 2
    top = y[:, :, :3]
    y[:, 1] += 1
    y[..., 2:4] = y[..., 2:4].sigmoid()
    return y, top


def movement():
    return {
        "permute": Case(lambda x: x.permute(3, 0, -2, 1), IMAGE),
        "transpose_reshape": Case(lambda x: x.transpose(1, 3).reshape(2, -1), IMAGE),
        "contiguous_view": Case(lambda x: x.movedim(1, -1).contiguous().view(-1, 4), IMAGE),
        "squeezes": Case(lambda x: x[:1].unsqueeze(-1).squeeze().T, SIGNAL),
        "slice": Case(lambda x: x[:, -3:, 1:-1], IMAGE),
        "slice_strided": Case(lambda x: x[:, :, ::2, 1::2], IMAGE),
        "slice_strided_channels": Case(lambda x: x[:, 1::2], SIGNAL),
        "select": Case(lambda x: x[:, -1], IMAGE),
        "narrow": Case(lambda x: x.narrow(2, -3, 3), IMAGE),
        "chunk_out_of_order": Case(lambda x: x.chunk(3, 2)[::-2], IMAGE),
        "split": Case(lambda x: x.split([1, 3], 1), IMAGE),
        "unbind": Case(lambda x: x.unbind(0), SIGNAL),
        "cat": Case(
            lambda a, b, c: torch.cat([a, b * 2, c], -2), SIGNAL, SIGNAL, c=torch.randn(2, 1, 9)
        ),
        "cat_of_two_scales": Case(
            lambda a, b: torch.cat([a.sigmoid(), b.tanh(), a]), SIGNAL, SIGNAL
        ),
        "cat_of_many": Case(lambda x: torch.cat([x] * 12, 1), SIGNAL),
        "stack": Case(
            lambda a, b: (torch.stack([a, b], 1), torch.stack([a, b], -1)), SIGNAL, SIGNAL
        ),
        "expand": Case(lambda x: x.expand(2, 3, 5), (3, 1)),
        "repeat": Case(lambda x: x.repeat(2, 1, 2), (3, 4)),
        "roll": Case(lambda x: x.roll((1, -2), (1, 2)), SIGNAL),
        "flip": Case(lambda x: x.flip(1), IMAGE),
        "pad": Case(lambda x: F.pad(x, (1, 2, 0, 1, 2, 0)), IMAGE),
        "pad_value": Case(lambda x: F.pad(x.sigmoid(), (1, 0), value=-2.0), IMAGE),
        "pad_negative": Case(lambda x: F.pad(x, (-1, 2, 1, -2)), IMAGE),
        "pad_reflect": layer(nn.ReflectionPad1d((2, 1)), SIGNAL),
        "pad_replicate": layer(nn.ReplicationPad2d((2, 0, 1, 1))),
        "pad_circular": layer(nn.CircularPad2d(1)),
        "channel_shuffle": layer(nn.ChannelShuffle(2)),
        "pixel_shuffle": layer(nn.PixelShuffle(2)),
        "pixel_unshuffle": layer(nn.PixelUnshuffle(2), (2, 3, 4, 6)),
        "assign_to_slices": Case(assign_to_slices, IMAGE),
    }


def recurrent():
    def head(x, rnn, linear):
        return linear(rnn(x)[0][:, -1])

    def cell(x, h, c, m):
        return m(x, (h, c))

    return {
        "gru": Case(
            head, (1, 3, 4), rnn=nn.GRU(4, 6, batch_first=True), linear=nn.Linear(6, 3, bias=False)
        ),
        "lstm": Case(
            head, (1, 3, 4), rnn=nn.LSTM(4, 6, batch_first=True), linear=nn.Linear(6, 3, bias=False)
        ),
        "rnn": layer(nn.RNN(4, 3, 2, "relu", bidirectional=True), (2, 2, 4)),
        "lstm_cell": Case(cell, (2, 4), (2, 3), (2, 3), m=nn.LSTMCell(4, 3)),
    }


FAMILIES = [
    convolutions,
    products,
    pools,
    arithmetic,
    absent_from_tflite_micro,
    movement,
    recurrent,
]
