"""The pre-trained weights of both denoisers."""

from tabgen_utils.core import saved_files
from tabgen_utils.core.folders import WEIGHTS
from tabgen_utils.core.hardware import seeded
from tabgen_utils.latable.in_context_denoiser import InContextArchitecture, InContextNetwork
from tabgen_utils.latable.paper_denoiser import Architecture, Network

KIND = "LaTable weights"
SHIPPED = {method: WEIGHTS / f"latable_{method}.safetensors" for method in ("in_context", "fine_tune")}


def build_network(saved: saved_files.Saved) -> Network | InContextNetwork:
    architecture = saved.record["settings"]["architecture"]
    network: Network | InContextNetwork
    with seeded(0):
        if saved.record["method"] == "in_context":
            # Format 1's weights were trained on equal numbers that fill their slice.
            network = InContextNetwork(InContextArchitecture(**{"tie_spread": 1.0} | architecture))
        else:
            network = Network(Architecture(**architecture), len(saved.tensors["text_mean"]))
    network.load_state_dict({name: saved.tensors[name] for name in network.state_dict()})
    return network.eval()
