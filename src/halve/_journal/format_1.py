"""What format 1 stored of a definition, so that an old checkpoint is compared by its own digests."""

from .stored_space import store_space as store_space
