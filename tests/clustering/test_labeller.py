import numpy as np
import torch

import reidbridge
from support import IDM, STREAM, arguments, assert_same_weights, invoke, records, train


@reidbridge.CLUSTERER_REGISTRY.register()
class Growing(reidbridge.Labeller):
    """One cluster more at each call, in each camera."""

    def __call__(self, embeddings, pool):
        self.state["count"] = self.state.get("count", torch.tensor(1)) + 1
        if self.cfg.CUSTOM.get("KEEPS_AN_ARRAY"):
            self.state["labels"] = pool.cameras
        return 2 * (np.arange(len(pool)) % int(self.state["count"])) + pool.cameras


GROWING = {"CLUSTER.NAME": "Growing"}


def clusters(run):
    return [epoch["clusters"] for epoch in records(run, "clusters")]


def test_its_state_survives_resuming_and_ends_with_the_site(tmp_path):
    assert clusters(train(STREAM, tmp_path / "stream", GROWING)) == [4, 6, 4, 6]
    run = train(IDM, tmp_path / "broken", GROWING | {"SOLVER.MAX_EPOCH": 1})
    assert clusters(train(IDM, run, GROWING, "--resume")) == [4, 6]
    assert_same_weights(run, train(IDM, tmp_path / "unbroken", GROWING))


def test_state_that_no_checkpoint_could_give_back_is_refused(tmp_path):
    code, output = invoke(*arguments(IDM, tmp_path, GROWING | {"CUSTOM.KEEPS_AN_ARRAY": True}))
    assert (code, "state['labels'] could not be read back" in output) == (1, True)
