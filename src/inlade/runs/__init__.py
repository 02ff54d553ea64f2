"""Several imports as one local run."""
