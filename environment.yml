# Builds and installs memtally with no root and nothing from the system. From a clone:
#
#   micromamba create --file environment.yml && micromamba activate memtally
#
# The build downloads protozero's headers and libiberty's demangler. docs/install.md has the other ways to install.
name: memtally
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.10
  - pip
  - gxx >=12
  - cmake >=3.25
  - ninja
  - pkg-config
  - cli11
  - d3 =5
  - elfutils
  - fmt
  - libabseil
  - libsqlite
  - nlohmann_json
  - zlib
  # For recording OpenCL, CUDA and NVTX. Only their headers are used.
  - opencl-headers
  - cuda-cudart-dev
  - cuda-crt
  - cuda-cupti-dev
  - cuda-nvtx-dev
  - pip:
      - .
