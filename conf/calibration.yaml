# Fits the link-load model of the effect `interference` to the flit level, for two routings on 1,056 nodes.
# schedlab sweep conf/calibration.yaml; docs/findings/networks.md has the results.
version: 1

calibration:
  topology: dragonfly:p=4,a=8,h=4
  mixes: 70 # of three to five jobs, each of about 120 to 430 nodes
periods: {train: 0.6} # the share of the mixes that the fit sees

space:
  calibration.routing: [min, ugaln]
