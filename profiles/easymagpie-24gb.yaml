# For a 24 GB card. Planned by `workbench plan`, and not yet run on one.
format: 1
model: easymagpie
stages:
  generation:
    engine:
      mem_fraction_static: 0.70
      max_running_requests: 32
