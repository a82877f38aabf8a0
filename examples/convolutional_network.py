"""Train a small convolutional network on handwritten digits, with the imperative tape.

The data are scikit-learn's copy of the test set of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository): 1,797 images of 8 by 8 pixels.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import arraygrad as ag

xp = ag.namespace(np)


def convolve(images, kernels):
    """Images of shape (batch, row, column, channel) under 3 by 3 kernels, keeping their size."""
    padded = xp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = xp.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return xp.einsum("nyxcij,cijf->nyxf", windows, kernels)


def pool(images):
    """The largest of each 2 by 2 block."""
    batch, rows, columns, channels = images.shape
    return images.reshape(batch, rows // 2, 2, columns // 2, 2, channels).max(axis=(2, 4))


class Network:
    def __init__(self, rng):
        def layer(*shape):
            weights = rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape)
            return [xp.asarray(a, requires_grad=True) for a in (weights, np.zeros(shape[-1]))]

        self.layers = [layer(1, 3, 3, 16), layer(16, 3, 3, 32), layer(2 * 2 * 32, 10)]
        self.parameters = [parameter for pair in self.layers for parameter in pair]

    def scores(self, images):
        *convolutions, (weights, last_bias) = self.layers
        for kernels, bias in convolutions:
            images = pool(xp.special.relu(convolve(images, kernels) + bias))
        return images.reshape(len(images), -1) @ weights + last_bias

    def loss(self, images, labels):
        log_probability = xp.special.log_softmax(self.scores(images), axis=1)
        return -log_probability[np.arange(len(labels)), labels].mean()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--rate", type=float, default=0.03, help="the learning rate")
    options = parser.parse_args(arguments)
    pixels, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(
        pixels.reshape(-1, 8, 8, 1) / 16, labels, test_size=0.25, random_state=0, stratify=labels
    )
    rng = np.random.default_rng(0)
    network = Network(rng)
    momenta = [xp.zeros(parameter.shape) for parameter in network.parameters]

    for epoch in range(1, options.epochs + 1):
        losses = []
        for batch in np.array_split(rng.permutation(len(train)), len(train) // 32):
            loss = network.loss(train[batch], train_labels[batch])
            loss.backward()
            losses.append(loss.item())
            with ag.no_grad():
                for parameter, momentum in zip(network.parameters, momenta):
                    momentum[...] = 0.9 * momentum + parameter.grad
                    parameter -= options.rate * momentum
                    parameter.grad = None
        print(f"epoch {epoch:3d}   loss {np.mean(losses):.4f}")

    with ag.no_grad():
        accuracy = float(xp.mean(network.scores(test).argmax(axis=1) == test_labels))
    print(f"Held-out accuracy: {accuracy:.1%} of {len(test)} images")
    return accuracy


if __name__ == "__main__":
    main()
