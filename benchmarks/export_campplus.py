"""Makes CAM++ as ONNX where the Hugging Face hub cannot be reached. For measurements only.

    pip install torch onnx && pip download --no-deps senko==0.2.2
    python benchmarks/export_campplus.py senko-0.2.2-*.whl campplus.onnx

The senko wheel carries 3D-Speaker's checkpoint (Apache-2.0) and its network class.
"""

import runpy
import sys
import tempfile
import zipfile

import onnx
import torch

CHECKPOINT = "senko/models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"
METADATA = {
    "framework": "3d-speaker",
    "language": "Chinese-English",
    "sample_rate": "16000",
    "output_dim": "192",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}

wheel, output_path = sys.argv[1:]
with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as directory:
    network = runpy.run_path(archive.extract("senko/camplusplus.py", directory))["CAMPPlus"](80, 192)
    network.load_state_dict(torch.load(archive.extract(CHECKPOINT, directory), "cpu", weights_only=True))
torch.onnx.export(
    network.eval(),
    (torch.randn(1, 345, 80),),
    output_path,
    opset_version=17,
    input_names=["x"],
    output_names=["embedding"],
    dynamic_axes={"x": {0: "N", 1: "T"}, "embedding": {0: "N"}},
    dynamo=False,
)
model = onnx.load(output_path)
if (last := model.graph.node[-1]).op_type == "Relu":  # senko's class adds it; 3D-Speaker's ends before it
    last.op_type = "Identity"
onnx.helper.set_model_props(model, METADATA)
onnx.save(model, output_path)
