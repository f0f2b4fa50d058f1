"""One normal over a logit's units, in NumPyro's NUTS: non-centred, in single precision.

Run as `python peer_numpyro.py TABLE DRAWS SEED OUT`, on a table that `peer_table` laid out, whose
tasks are all of one size. Two chains run side by side, and the time includes compiling.
"""

import sys
import time

import jax
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions, infer


def logit(tasks, owners, n_units, picks):
    p = tasks.shape[2]
    mean = numpyro.sample("mean", distributions.Normal(0, 10), sample_shape=(p,))
    sd = numpyro.sample("sd", distributions.HalfNormal(5), sample_shape=(p,))
    factor = numpyro.sample("factor", distributions.LKJCholesky(p, 2.0))
    standard = numpyro.sample("standard", distributions.Normal(), sample_shape=(n_units, p))
    own = numpyro.deterministic("own", mean + sd * (standard @ factor.T))
    utilities = jax.numpy.einsum("tjp,tp->tj", tasks, own[owners])
    numpyro.sample("picks", distributions.Categorical(logits=utilities), obs=picks)


def main(path, draws, seed, out):
    numpyro.set_host_device_count(2)
    table = pd.read_csv(path)
    width = (table["task"] == table["task"].iloc[0]).sum()
    terms = table.filter(regex=r"^x\d").to_numpy(np.float32)
    tasks, picks = terms.reshape(-1, width, terms.shape[1]), table["y"].to_numpy()
    picks, firsts = picks.reshape(-1, width).argmax(axis=1), table.iloc[::width]
    owners, held = firsts["unit"].to_numpy() - 1, firsts["holdout"].to_numpy() == 1
    fitted = (tasks[~held], owners[~held], int(owners.max()) + 1, picks[~held])
    lengths = {"num_warmup": 500, "num_samples": int(draws), "num_chains": 2}
    mcmc = infer.MCMC(infer.NUTS(lambda: logit(*fitted)), **lengths, progress_bar=False)
    start = time.perf_counter()
    mcmc.run(jax.random.key(int(seed)))
    own = np.asarray(mcmc.get_samples(group_by_chain=True)["own"])
    seconds = time.perf_counter() - start
    utilities = np.einsum("tjp,cdtp->cdtj", tasks[held], own[:, ::4, owners[held]])
    chances = np.asarray(jax.nn.softmax(utilities)).mean(axis=(0, 1))
    scores = np.log(chances[np.arange(held.sum()), picks[held]])
    moments = np.concatenate([own.mean(axis=2), own.std(axis=2)], axis=2)
    np.savez(out, seconds=seconds, draws=moments, log_scores=scores)


if __name__ == "__main__":
    main(*sys.argv[1:])
