"""The runtime: probing, submitting, ordering and retiring jobs."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tessgen as tg
from ev74.harness import kernel_of
from support.commands import python
from support.requests import plan_of

COUNT = 5000
DEQUANT = plan_of(tg.Dequant(0.1, 3), (COUNT,), "int8", "float32")
CAST = plan_of(tg.Cast(), (COUNT,), "float32", "bfloat16")
CODES = np.arange(COUNT).astype(np.int8)
VALUES = tg.reference.dequantize(CODES, 0.1, 3)
PATIENCE = 60  # seconds, after which a test fails and does not hang


class Driver(tg.ev74.Device):
    """A device written against the public interface alone. Its jobs stall until `go` is set."""

    def __init__(self, lacks="", status=0):
        self.model, self.lacks, self.status = tg.ev74.Model(), lacks, status
        self.go, self.log, self.mapped = threading.Event(), [], 0

    def probe(self, program):
        return self.model.probe(program) - {self.lacks}

    def map(self, host_address, nbytes, writable):
        self.mapped += 1
        return self.model.map(host_address, nbytes, writable)

    def unmap(self, address):
        self.mapped -= 1
        self.model.unmap(address)

    def run(self, program, entry, packet_address, packet_bytes):
        self.log.append(entry)
        assert self.go.wait(PATIENCE)
        status = self.status or self.model.run(program, entry, packet_address, packet_bytes)
        self.log.append("retired")
        return status


@pytest.fixture
def driver():
    device = Driver()
    yield device
    device.go.set()


def test_prepare_gives_a_kernel_on_the_default_model():
    kernel = tg.prepare(DEQUANT, target="ev74")
    assert isinstance(kernel, tg.Kernel)
    assert (kernel.target, kernel.route, kernel.source) == ("ev74", "general", tg.emit(DEQUANT, "ev74"))
    assert kernel.packet == tg.ev74.encode_relocatable(DEQUANT)
    assert repr(kernel.device).startswith("Model(dma='deferred', flush=True, pitch_bits=16")
    out = np.empty(COUNT, np.float32)
    with kernel.bind(CODES, out) as again:
        assert again().tobytes() == kernel(CODES, threads=3).tobytes() == VALUES.tobytes()
    assert kernel.device.counters.jobs == 2


@pytest.mark.parametrize("lacks", ["tessgen_ev74_dequant_v1", "tessgen_dequantize_int8_to_float32"])
def test_a_missing_capability_is_an_error(lacks):
    with pytest.raises(tg.DeviceError, match=f"lacks the (entry|worker) {lacks}"):
        tg.prepare(DEQUANT, target="ev74", device=Driver(lacks))


def test_what_is_not_a_device_is_refused():
    with pytest.raises(tg.DeviceError, match="device is 'ev74'"):
        tg.prepare(DEQUANT, target="ev74", device="ev74")


def test_submit_returns_before_the_job_retires(driver):
    job = kernel_of(DEQUANT, driver).submit(CODES)
    assert not job.done()
    driver.go.set()
    assert job.wait(PATIENCE) is job.output
    assert job.done()
    assert job.output.tobytes() == VALUES.tobytes()
    assert driver.mapped == 0


@pytest.mark.parametrize("same_device", [True, False])
def test_cast_follows_dequant(driver, same_device):
    cast = kernel_of(CAST, driver if same_device else tg.ev74.Model())
    first = kernel_of(DEQUANT, driver).submit(CODES, np.zeros(COUNT, np.float32))
    second = cast.submit(first.output, np.zeros(COUNT, np.uint16), after=[first])
    with pytest.raises(TimeoutError):
        second.wait(0.05)
    driver.go.set()
    assert second.wait(PATIENCE).tobytes() == tg.reference.dequantize(CODES, 0.1, 3, "bfloat16").tobytes()


def test_a_failure_reaches_its_waiter_and_stops_the_jobs_after_it(driver):
    driver.status, model, bits = 40, tg.ev74.Model(), np.zeros(COUNT, np.uint16)
    first = kernel_of(DEQUANT, driver).submit(CODES)
    second = kernel_of(CAST, model).submit(first.output, bits, after=[first])
    driver.go.set()
    with pytest.raises(tg.DeviceError, match="did not run"):
        second.wait(PATIENCE)
    with pytest.raises(tg.DeviceError, match="status 40: an address slot is still zero"):
        first.wait(PATIENCE)
    assert (model.counters.jobs, driver.mapped, bits.any()) == (0, 0, False)


def test_after_a_timeout_the_buffers_stay_the_devices(driver):
    kernel, elsewhere, cast = kernel_of(DEQUANT, driver), kernel_of(DEQUANT), kernel_of(CAST)
    memory, out = np.zeros(4 * COUNT, np.int8), np.empty(COUNT, np.float32)
    job = kernel.submit(memory[:COUNT], out)
    with pytest.raises(tg.DeviceError, match="still holds its buffers"):
        job.wait(0)
    for message, reuse in (
        ("output .* in flight: a job of kernel writes it", lambda: kernel.submit(CODES, out)),
        ("output .* in flight: a job of kernel writes it", lambda: elsewhere(CODES, out)),
        ("input .* in flight: a job of kernel writes it", lambda: cast(out, np.empty(COUNT, np.uint16))),
        ("output .* in flight: a job of kernel reads it", lambda: elsewhere(CODES, memory.view(np.float32))),
    ):
        with pytest.raises(tg.DeviceError, match=message):
            reuse()
    assert elsewhere(memory[:COUNT])[0] == VALUES[0]  # two readers do not race
    driver.go.set()
    job.wait(PATIENCE)
    assert kernel(CODES, out).tobytes() == VALUES.tobytes()


def test_a_buffer_may_be_reused_by_any_job_that_follows(driver):
    kernel, out = kernel_of(DEQUANT, driver), np.empty(COUNT, np.float32)
    job = kernel.submit(np.zeros(COUNT, np.int8), out)
    job = kernel.submit(CODES, after=[job])
    job = kernel.submit(CODES, out, after=[job])
    driver.go.set()
    assert job.wait(PATIENCE).tobytes() == VALUES.tobytes()


def test_buffers_and_the_kernel_are_retained_until_retirement(driver):
    codes, out = CODES.copy(), bytearray(4 * COUNT)
    alive = weakref.ref(codes)
    job = tg.prepare(DEQUANT, target="ev74", device=driver).submit(codes, out)
    del codes
    gc.collect()
    assert alive() is not None
    with pytest.raises(BufferError):
        out.clear()
    driver.go.set()
    assert job.wait(PATIENCE) == VALUES.tobytes()
    assert alive() is None
    out.clear()


def test_entries_run_one_at_a_time(driver):
    dequant, cast = kernel_of(DEQUANT, driver), kernel_of(CAST, driver)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(dequant, CODES) for _ in range(8)]
        jobs = [cast.submit(VALUES, np.empty(COUNT, np.uint16)) for _ in range(8)]
        with pytest.raises(TimeoutError):
            jobs[0].wait(0.05)
        driver.go.set()
    assert all(call.result().tobytes() == VALUES.tobytes() for call in calls)
    assert all(job.wait(PATIENCE).tobytes() == tg.reference.cast(VALUES).tobytes() for job in jobs)
    assert driver.log[1::2] == ["retired"] * 16


def test_an_empty_tensor_is_never_submitted(driver):
    kernel = kernel_of(plan_of(tg.Dequant(0.1), (3, 0), "int8", "float32"), driver)
    job = kernel.submit(None)
    assert job.done()
    assert kernel(None).shape == kernel.submit(None, after=[job]).wait(PATIENCE).shape == (3, 0)
    assert driver.log == []


@pytest.mark.parametrize("how", ["__call__", "submit", "bind"])
def test_bad_buffers_are_refused_before_the_device_sees_them(driver, how):
    call, memory = getattr(kernel_of(DEQUANT, driver), how), memoryview(bytearray(6 * COUNT))
    for input, output, message in (
        (bytes(COUNT - 1), memory, "input holds 4999 bytes"),
        (CODES, memory[: 4 * COUNT - 1], "output holds 19999 bytes"),
        (CODES, memory[1:], "output is unaligned"),
        (memory[4 * COUNT - 1 :], memory, "overlap"),
        (CODES, bytes(4 * COUNT), "read-only"),
    ):
        with pytest.raises(tg.BindingError, match=message):
            call(input, output)
    assert driver.log == []


def test_bad_arguments_to_submit_and_wait_are_refused():
    kernel = kernel_of(DEQUANT)
    job = kernel.submit(CODES)
    for after in (job, [None]):
        with pytest.raises(tg.BindingError, match="pass a list of the jobs"):
            kernel.submit(CODES, after=after)
    for timeout in (-1, float("nan"), "1"):
        with pytest.raises(tg.BindingError, match="timeout is"):
            job.wait(timeout)
    assert job.wait(float("inf")) is job.output


def test_a_forked_child_gets_a_working_device_and_none_of_its_jobs():
    code = """
import os, signal, threading
import numpy as np, tessgen as tg

class Stalling(tg.ev74.Model):
    go = threading.Event()
    def run(self, *arguments):
        assert os.getpid() != parent or self.go.wait(60)
        return super().run(*arguments)

parent, codes = os.getpid(), np.ones(4, np.int8)
plan = tg.check_inference(tg.Dequant(0.5), tg.TensorSpec((4,), "int8"), tg.TensorSpec((4,), "float32"))
kernel = tg.prepare(plan, "ev74", device=Stalling())
job = kernel.submit(codes)
if os.fork() == 0:
    signal.alarm(60)
    try:
        job.wait()
    except tg.DeviceError as error:
        print("parent process" in str(error), kernel.submit(codes, job.output).wait()[0], flush=True)
    os._exit(0)
os.wait()
Stalling.go.set()
print(job.wait()[0])
"""
    assert python(code).stdout == "True 0.5\n0.5\n"
