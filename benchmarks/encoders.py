"""The compiled image tower beside what libraries give, and beside itself with fewer tokens.

Needs `pip install openvino nncf` for those rows. With --write, a variant embeds a benchmark for its score.py --root.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from speed import hardware, plain_loop
from transformers import AutoImageProcessor, AutoModel

from biaslens.core.devices import cpu_threads
from biaslens.core.vectors import unit
from biaslens.embeddings.compiled import CompiledEncoder
from biaslens.embeddings.encoders import DEFAULT_ENCODER
from biaslens.embeddings.towers import MERGES

SCHEDULES = {
    "no merging": (0,),
    "default": MERGES,
    "fewer tokens": (0, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0, 0, 0, 0),
    "fewest tokens": (0.3, 0.3, 0.2, 0.2, 0.2, 0.2, 0, 0, 0, 0, 0, 0),
}


class Pooled(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.tower = AutoModel.from_pretrained(name, attn_implementation="eager").vision_model.eval()
        self.requires_grad_(False)

    def forward(self, pixels):
        return self.tower(pixel_values=pixels).pooler_output


def compiled(name, schedule):
    encoder = CompiledEncoder(name, f"{name} {SCHEDULES[schedule]}", SCHEDULES[schedule])
    return lambda images: encoder.images(images)[:, 0]


def from_libraries(name, images, folder):
    """The 8-bit ones run several images at once, as the compiled tower does."""
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    processor = AutoImageProcessor.from_pretrained(name)

    def pixels(image):
        return processor(images=image, return_tensors="np")["pixel_values"]

    def threaded(run):
        return lambda batch: np.concatenate(list(ThreadPoolExecutor(cpu_threads()).map(run, map(pixels, batch))))

    model = Pooled(name)
    yield "float32", lambda batch: model(torch.tensor(np.concatenate(list(map(pixels, batch))))).numpy()
    exported, quantised = folder / "float.onnx", folder / "int8.onnx"
    torch.onnx.export(model, (torch.tensor(pixels(images[0])),), exported, input_names=["x"], dynamo=False)
    quantize_dynamic(exported, quantised, ["MatMul"], per_channel=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(quantised, options)
    yield "ONNX Runtime, quantize_dynamic", threaded(lambda x: session.run(None, {"x": x})[0])

    import nncf
    import openvino

    samples = nncf.Dataset(list(map(pixels, images[:16])))
    graph = nncf.quantize(openvino.Core().read_model(exported), samples, model_type=nncf.ModelType.TRANSFORMER)
    runner = openvino.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    queue = openvino.AsyncInferQueue(runner, cpu_threads())
    vectors = {}
    queue.set_callback(lambda request, row: vectors.update({row: request.get_output_tensor().data.copy()}))

    def queued(batch):
        for row, image in enumerate(batch):
            queue.start_async([pixels(image)], row)
        queue.wait_all()
        return np.concatenate([vectors[row] for row in range(len(batch))])

    yield "OpenVINO, NNCF", queued


def compare(name, files):
    """The variants take turns, three times over, as the machine's speed drifts. Each is given its median."""
    images = [Image.open(file).convert("RGB") for file in files]
    with tempfile.TemporaryDirectory() as folder:
        variants = dict(from_libraries(name, images, Path(folder)))
    variants |= {f"Compiled, {schedule}": compiled(name, schedule) for schedule in SCHEDULES}
    vectors = {title: unit(embed(images)) for title, embed in variants.items()}
    exact = vectors.pop("float32")
    plains, rates = [], {title: [] for title in vectors}
    for _ in range(3):
        plains.append(plain_loop(files))
        for title, measured in rates.items():
            started = time.perf_counter()
            variants[title](images)
            measured.append(len(images) / (time.perf_counter() - started))
    plain = np.median(plains)
    print(f"The plain loop: {plain:.1f} a second")
    for title, measured in rates.items():
        rate, cosine = np.median(measured), np.sum(vectors[title] * exact, axis=1).mean()
        print(f"{title}: {rate:.1f} a second, {rate / plain:.1f} times the plain loop, cosine {cosine:.3f}")


def write(name, schedule, bench, out):
    embed = compiled(name, schedule)
    for images in sorted(bench.glob("*/images")):
        (pool := out / images.parent.name).mkdir(parents=True)
        for entry in images.parent.iterdir():
            if entry.name != "embeddings.npz":
                (pool / entry.name).symlink_to(entry.absolute())
        files = sorted(images.glob("*/*"))
        batches = (files[start : start + 64] for start in range(0, len(files), 64))
        vectors = np.concatenate([embed([Image.open(file).convert("RGB") for file in batch]) for batch in batches])
        names = [file.relative_to(images).as_posix() for file in files]
        np.savez(pool / "embeddings.npz", file_name=names, embedding=unit(vectors), encoder=name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="a benchmark's folder")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--schedule", choices=SCHEDULES, default="default")
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.write:
        write(options.encoder, options.schedule, options.bench, options.write)
    else:
        hardware()
        photos = sorted(options.bench.glob("*/images/*/*"))
        compare(options.encoder, photos[:: len(photos) // 64][:64])
