"""Compiles programs for an H100 on a machine that has none. It needs the `h100` extra.

That shows their structure and says nothing of time. XLA cannot autotune without the device.
"""

import logging
import os
from typing import Any
from unittest import mock

import jax
from jax.experimental import topologies

from experiments.tools.bench.hlo import describe_hlo
from experiments.tools.bench.programs import PROGRAMS

_H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 12 minor: 8 }
dnn_version_info { major: 9 minor: 7 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
}
"""


def compile_for_h100(name: str) -> Any:
    """Returns a compiled program and its steps. No backend of this process may have started."""
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    os.environ["XLA_FLAGS"] = (
        f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_enable_triton_gemm=false"
    )
    jax.config.update("jax_platforms", "cpu")  # If there is a real GPU, leave it alone.
    logging.disable()
    program = PROGRAMS[name]()
    (device,) = topologies.get_topology_desc(
        platform="cuda", target_config=_H100, topology="1x1x1"
    ).devices
    there = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(
        lambda x: x.update(sharding=there), jax.eval_shape(lambda x: x, program.args)
    )
    with mock.patch("jax.default_backend", return_value="gpu"):  # It decides the sizes of batches.
        return jax.jit(program.function).lower(*shapes).compile(), program.steps


def describe_program(name: str) -> dict[str, Any]:
    """Returns a program's kernels, waits and scatters, and the device memory that it needs."""
    compiled, steps = compile_for_h100(name)
    memory = compiled.memory_analysis()
    parts = (memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.temp_size_in_bytes)
    return {"name": name, **describe_hlo(compiled.as_text(), steps), "device_bytes": sum(parts)}
