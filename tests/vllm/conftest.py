import os

import pytest
import standins  # noqa: F401  (before vLLM)
import toy
import vllm

os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"


@pytest.fixture(scope="session")
def engine_options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    toy.save(folder)
    return {
        "model": str(folder),
        "load_format": "dummy",
        "dtype": "float32",
        "enforce_eager": True,
        "enable_prefix_caching": False,
        "distributed_executor_backend": "uni",
        "kv_cache_memory_bytes": 1 << 20,
        "gpu_memory_utilization": 0.01,
        "max_model_len": 128,
        "max_num_seqs": 3,
    }


@pytest.fixture(scope="session")
def config(engine_options):
    return vllm.EngineArgs(**engine_options).create_engine_config()
