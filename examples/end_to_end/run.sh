#!/bin/sh
# A whole density-split analysis of a simulated survey. Everything is written to run/.
set -eu
cd "$(dirname "$0")"
lensplit-covariance mock-catalogue survey.yaml run/catalogue
lensplit-measure density-split run/catalogue/density_split.yaml
lensplit-covariance mocks mocks.yaml
cobaya-run chain.yaml
lensplit plot run/chain
