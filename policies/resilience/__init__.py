"""Decisions about failures and I/O: which nodes a job gets, which jobs migrate, and who may transfer."""

from policies.resilience import bandwidth, migration, placement
