"""Training scripts that take the module to run on: graphrt, or Paddle to record them."""

import numpy as np

STEPS = 6
OPTIMIZERS = {
    "SGD": lambda m, **own: m.optimizer.SGD(0.1, weight_decay=0.01, **own),
    "SGD, L1 and clipped": lambda m, **own: m.optimizer.SGD(
        0.1, weight_decay=m.regularizer.L1Decay(0.01), grad_clip=m.nn.ClipGradByValue(0.05), **own
    ),
    "Momentum": lambda m, **own: m.optimizer.Momentum(
        0.05, grad_clip=m.nn.ClipGradByNorm(0.2), **own
    ),
    "Nesterov": lambda m, **own: m.optimizer.Momentum(
        0.05, 0.8, use_nesterov=True, weight_decay=0.01, **own
    ),
    "Adam": lambda m, **own: m.optimizer.Adam(0.02, epsilon=1e-3, weight_decay=0.01, **own),
    "amsgrad": lambda m, **own: m.optimizer.Adam(
        0.05, 0.5, 0.6, amsgrad=True, grad_clip=m.nn.ClipGradByGlobalNorm(0.3), **own
    ),
    "AdamW": lambda m, **own: m.optimizer.AdamW(
        0.02, weight_decay=0.5, apply_decay_param_fun=lambda name: ".w_" in name, **own
    ),
}


def batch():
    rng = np.random.default_rng(0)
    return rng.integers(0, 6, 8), rng.integers(0, 3, 8)


def model(m):
    rng = np.random.default_rng(1)

    def given(*shape, **options):
        values = m.nn.initializer.Assign(rng.standard_normal(shape).astype("float32"))
        return m.ParamAttr(initializer=values, **options)

    return m.nn.Sequential(
        m.nn.Embedding(6, 4, weight_attr=given(6, 4)),
        m.nn.Linear(4, 5, given(4, 5, learning_rate=0.5)),
        m.nn.LayerNorm(5),
        m.nn.ReLU(),
        m.nn.Linear(5, 3, given(5, 3, regularizer=m.regularizer.L2Decay(0.1))),
    )


def eager_losses(m, name, wrap=lambda net: net):
    net, losses = wrap(model(m)), []
    optimizer = OPTIMIZERS[name](m, parameters=net.parameters())
    ids, labels = map(m.to_tensor, batch())
    for _ in range(STEPS):
        loss = m.nn.functional.cross_entropy(net(ids), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


def losses(m):
    """The losses, under their options."""
    rng, F = np.random.default_rng(2), m.nn.functional
    x, soft, weight = (m.to_tensor(rng.random(shape, "float32")) for shape in [(4, 3), (4, 3), 3])
    soft, labels = soft / soft.sum(1, keepdim=True), m.to_tensor([2, 0, 1, 2])
    return {
        "weights": F.cross_entropy(x, labels, weight, ignore_index=0),
        "a column": F.cross_entropy(x, labels[:, None], ignore_index=1, reduction="none"),
        "all ignored": F.cross_entropy(x, labels * 0, ignore_index=0),
        "columns": F.cross_entropy(x, labels[:3], axis=0, reduction="none"),
        "probabilities": F.cross_entropy(soft, labels, use_softmax=False, reduction="sum"),
        "smoothed": F.cross_entropy(x, labels, label_smoothing=0.2),
        "soft": F.cross_entropy(x, soft, soft_label=True, reduction="none"),
        "soft with weights": F.cross_entropy(x, soft, weight, soft_label=True),
        "binary": F.binary_cross_entropy_with_logits(x - 0.5, soft, weight, "none", weight * 3),
        "squares": m.nn.MSELoss("sum")(x, soft),
        "activations": sum(
            f(x * 9 - 2) for f in (F.elu, F.silu, F.softplus, F.relu6, F.log_sigmoid)
        ),
    }
