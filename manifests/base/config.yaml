# docs/configuration.md has every key.
version: 1
image: localhost/slurmgate-gate:dev
