# Open MPI, and MPICH's launcher.
debian openmpi-bin libopenmpi-dev mpich
