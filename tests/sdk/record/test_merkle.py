import json
from base64 import b64decode
from hashlib import sha256

import pytest

from stateward._record import merkle
from tests.support.data import public_data


def cases(name):
    found = [
        json.loads(line) for line in public_data(f"vectors/merkle/{name}.jsonl").read_text().splitlines()
    ]
    assert len(found) == 98
    return [case | {"proof": list(map(b64decode, case["proof"] or []))} for case in found]


def test_published_roots():
    known, tree = json.loads(public_data("vectors/merkle/roots.json").read_text()), merkle.Frontier()
    roots, hashes = [tree.root.hex()], []
    for leaf in known["leaves_hex"]:
        hashes.append(tree.add(bytes.fromhex(leaf))[0].hex())
        roots.append(tree.root.hex())
    assert (hashes, roots) == (known["leaf_hashes_hex"], known["roots_hex_by_size"])


def test_published_inclusion_proofs():
    for case in cases("inclusion"):
        leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
        holds = merkle.proves_inclusion(leaf, case["leafIdx"], case["treeSize"], case["proof"], root)
        assert holds != case["wantErr"], case["name"]


def test_published_consistency_proofs():
    for case in cases("consistency"):
        old, new = b64decode(case["root1"]), b64decode(case["root2"])
        holds = merkle.proves_consistency(case["size1"], old, case["size2"], new, case["proof"])
        assert holds != case["wantErr"], case["name"]


def by_definition(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    split = max(2**power for power in range(8) if 2**power < len(leaves))
    return sha256(b"\1" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


@pytest.mark.parametrize("size", [1, 2, 3, 6, 7, 8, 13, 32, 37])
def test_every_proof_can_be_made_from_the_subtrees_that_leaves_complete(size):
    leaves, tree = [bytes([number]) for number in range(size)], merkle.Frontier()
    completed = [tree.add(leaf) for leaf in leaves]

    def hashes(nodes):
        return [merkle.join([completed[last][height] for last, height in merkle.subtrees(n)]) for n in nodes]

    assert tree.root == by_definition(leaves)
    for index, leaf in enumerate(leaves):
        proof = hashes(merkle.inclusion_path(index, size))
        assert merkle.proves_inclusion(merkle.leaf_hash(leaf), index, size, proof, tree.root)
        proof, old_root = hashes(merkle.consistency_path(index + 1, size)), by_definition(leaves[: index + 1])
        assert merkle.proves_consistency(index + 1, old_root, size, tree.root, proof)
        assert not merkle.proves_consistency(index + 1, bytes(32), size, tree.root, proof)
