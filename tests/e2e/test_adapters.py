"""How the adapters treat libraries that the real frameworks are not: unknown versions, and second copies."""

import shutil
from pathlib import Path

import pytest
from harness import build, folded, folded_total, record, report, run_recorded

# As much of ggml as the adapter uses, and a function that makes one tensor of 4 by 1000 floats.
GGML = """
    #include <stdlib.h>
    #include <string.h>
    typedef struct { int type; void* buffer; long extents[4]; char rest[NAME_OFFSET - 48], name[64]; } Tensor;
    typedef struct { size_t bytes; void* data; int copy; } Buffer;
    static int copy;
    Buffer* ggml_backend_buft_alloc_buffer(void* type, size_t bytes) {
      Buffer* buffer = malloc(sizeof *buffer);
      *buffer = (Buffer){bytes, malloc(bytes), copy};
      return buffer;
    }
    int ggml_backend_tensor_alloc(Buffer* buffer, Tensor* tensor, void* at) { return buffer->copy - copy; }
    const char* ggml_backend_buffer_name(Buffer* buffer) { return "CPU"; }
    size_t ggml_backend_buffer_get_size(Buffer* buffer) { return buffer->bytes; }
    int ggml_backend_buffer_is_host(Buffer* buffer) { return 1; }
    int ggml_backend_buffer_get_usage(Buffer* buffer) { return ACTIVATIONS ? 2 : 0; }
    const char* ggml_backend_name(void* backend) { return "CPU"; }
    const char* ggml_get_name(Tensor* tensor) { return tensor->name; }
    const char* ggml_op_desc(Tensor* tensor) { return "NONE"; }
    size_t ggml_nbytes(Tensor* tensor) { return 16000; }
    const char* ggml_type_name(int type) { return "f32"; }
    #ifndef INCOMPLETE
    int ggml_n_dims(Tensor* tensor) { return 2; }
    #endif
    int load(int number) {
      copy = number;
      Tensor* tensor = calloc(1, sizeof *tensor);
      *tensor = (Tensor){.extents = {4, 1000, 1, 1}, .name = "weight"};
      Buffer* buffer = ggml_backend_buft_alloc_buffer(0, 16000);
      for (int i = 1; i < ACTIVATIONS; i++) ggml_backend_tensor_alloc(buffer, tensor, buffer->data);
      return buffer->copy != number || ggml_backend_tensor_alloc(buffer, tensor, buffer->data);
    }
    """

# Calls load() in each library that it is given. "close" unloads the last one.
HOST = """
    #include <dlfcn.h>
    #include <string.h>
    int main(int count, char** words) {
      void* library = 0;
      for (int index = 1; index < count; index++) {
        if (strcmp(words[index], "close") == 0) { dlclose(library); continue; }
        library = dlopen(words[index], RTLD_LAZY);
        if (dlerror() || ((int (*)(int))dlsym(library, "load"))(index)) return 1;
      }
      return dlsym(RTLD_DEFAULT, "ggml_backend_tensor_alloc") != 0;
    }
    """


def compiled(name, source, *flags):
    Path(name).write_text(source)
    return build(name, *flags)


def ggml(*flags, name_offset=256, activations=0):
    settings = f"-DNAME_OFFSET={name_offset}", f"-DACTIVATIONS={activations}"
    return compiled("ggml.c", GGML, "-shared", "-fPIC", *settings, *flags)


def tensors(*libraries):
    buffers = record(compiled("host.c", HOST), *libraries)["buffers"]
    return [(buffer["name"], buffer["bytes"], buffer["dtype"], buffer["shape"]) for buffer in buffers]


def only_warning():
    (warning,) = report()["warnings"]
    return warning


@pytest.mark.parametrize(
    "flags", [["-Wl,-z,lazy"], ["-fno-plt", "-Wl,-z,now,-z,relro"]], ids=["lazy", "sealed"]
)
def test_a_library_that_is_loaded_later_is_hooked_however_it_is_bound(flags):
    assert tensors(ggml(*flags)) == [("weight", 16000, "f32", [4, 1000])]
    assert report()["warnings"] == []


def test_a_library_that_is_loaded_again_is_hooked_again():
    library = ggml()
    assert sum(size for _, size, _, _ in tensors(library, "close", shutil.copy(library, "./again"))) == 32000
    assert report()["warnings"] == []


def test_a_second_copy_keeps_its_own_functions():
    library = ggml()
    assert tensors(library, shutil.copy(library, "./second")) == [("weight", 16000, "f32", [4, 1000])]
    assert "second copy of ggml" in only_warning()


def test_an_unknown_layout_gives_names_and_sizes_only():
    assert tensors(ggml(name_offset=320)) == [("weight", 16000, None, None)]
    assert "no dtype or shape" in only_warning()


def test_activations_past_the_limit_are_counted_as_lost():
    assert run_recorded(compiled("host.c", HOST), ggml(activations=65535 + 3)).status == 0
    loss, reason = report()["warnings"]
    assert loss.startswith("3 events were lost")
    assert "more than 65,535 activations" in reason


def test_a_library_that_lacks_a_function_gives_plain_bytes():
    assert tensors(ggml("-DINCOMPLETE")) == []
    assert "plain bytes" in only_warning()
    assert folded_total(folded("leaked"), "ggml_backend_buft_alloc_buffer") >= 16000


def test_an_unknown_pytorch_gives_bytes_without_descriptions():
    source = """
        #include <cstdlib>
        namespace c10 {
        void* alloc_cpu(size_t bytes) { return malloc(bytes); }
        void free_cpu(void* data) { free(data); }
        }
        namespace at { struct RecordFunction { const char* name() const; }; }
        const char* at::RecordFunction::name() const { abort(); }
        extern "C" int load(int) { c10::free_cpu(c10::alloc_cpu(100)); return !c10::alloc_cpu(16000); }
        """
    torch = compiled("torch.cpp", source, "-shared", "-fPIC")
    later = compiled("later.c", "int load(int number) { return 0; }", "-shared", "-fPIC")
    assert tensors(torch, later) == [(None, 16000, None, None)]
    warnings = " ".join(report()["warnings"])
    assert "no dtype or shape" in warnings
    assert "operations are not recorded" in warnings
