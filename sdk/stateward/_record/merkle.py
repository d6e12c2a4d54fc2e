"""The Merkle tree of RFC 9162, section 2.1, with SHA-256."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from hashlib import sha256
from typing import NamedTuple


class Subtree(NamedTuple):
    """A complete subtree: 2**height leaves, of which `last` is the last."""

    last: int
    height: int


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def _parent(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def subtrees(span: range) -> Iterator[Subtree]:
    """The complete subtrees that make up a node of the tree, largest first."""
    start = span.start
    while start < span.stop:
        height = (span.stop - start).bit_length() - 1
        start += 1 << height
        yield Subtree(start - 1, height)


def join(hashes: Sequence[bytes]) -> bytes:
    """A node's hash, from those of its `subtrees`."""
    return reduce(lambda right, left: _parent(left, right), reversed(hashes)) if hashes else sha256().digest()


class Frontier:
    """A tree's right edge, which is all that it takes to add a leaf or to know the root."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    def add(self, leaf: bytes) -> list[bytes]:
        """Returns the hashes of the subtrees that this leaf completes, by height."""
        completed = [leaf_hash(leaf)]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(_parent(self._hashes.pop(), completed[-1]))
        self._hashes.append(completed[-1])
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        return join(self._hashes)


def _halves(node: range) -> tuple[range, range]:
    middle = node.start + (1 << (node.stop - node.start - 1).bit_length() - 1)
    return range(node.start, middle), range(middle, node.stop)


def inclusion_path(index: int, size: int) -> list[range]:
    """The nodes whose hashes prove one leaf, from the bottom up."""
    node, path = range(size), []
    while node.stop - node.start > 1:
        left, right = _halves(node)
        node, sibling = (left, right) if index in left else (right, left)
        path.append(sibling)
    return path[::-1]


def consistency_path(old_size: int, size: int) -> list[range]:
    """The nodes whose hashes prove that a tree begins with an older one, from the bottom up."""
    node, path = range(size), []
    while node.stop != old_size:
        left, right = _halves(node)
        node, sibling = (left, right) if old_size <= left.stop else (right, left)
        path.append(sibling)
    if node.start:  # otherwise it is the old root, which the checker has
        path.append(node)
    return path[::-1]


def proves_inclusion(hashed_leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or len(hashed_leaf) != sha256().digest_size:
        return False
    path, found = inclusion_path(index, size), hashed_leaf
    for node, sibling in zip(path, proof, strict=False):
        found = _parent(sibling, found) if node.start < index else _parent(found, sibling)
    return len(path) == len(proof) and found == root


def proves_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old_size <= size or len(path := consistency_path(old_size, size)) != len(proof):
        return False
    old = new = old_root
    for step, (node, sibling) in enumerate(zip(path, proof, strict=True)):
        if step == 0 and node.stop == old_size:
            old = new = sibling
        elif node.stop <= old_size:
            old, new = _parent(sibling, old), _parent(sibling, new)
        else:
            new = _parent(new, sibling)
    return (old, new) == (old_root, root)
