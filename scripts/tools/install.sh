# What builds against an installed davit, the shells that its completions are for, and `unshare`.
debian cmake pkg-config zsh fish util-linux
