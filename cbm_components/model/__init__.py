"""The network, its backbones, priors and losses."""
