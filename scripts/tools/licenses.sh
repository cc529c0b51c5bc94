# Checks the licences of the crates that davit depends on.
conda_forge cargo-deny cargo-deny=0.19
