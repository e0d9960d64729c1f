"""The `torch.distributed` process group of the actors that train one model.

Ray Train is not used. It starts actors of its own, which hold no shard and compete with the job's actors for
its CPUs and GPUs, and its rendezvous port listens on every interface.
"""

import ipaddress
import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
import torch
from torch import distributed

from prrl.utils.errors import PrrlError, WorkerLostError

type StoreFactory = Callable[[], distributed.Store]

_servers: list[distributed.TCPStore] = []  # keeps this process's latest store open


def create_rendezvous(address: str, directory: Path) -> StoreFactory:
    """Host a new store on the node with this IP `address`, and return a function that connects to it."""
    if ipaddress.ip_address(address).is_loopback:
        # A TCPStore would query the DNS server for the name of each peer.
        return partial(_open_file_store, directory / f"rendezvous-{uuid.uuid4().hex}")
    # Without a socket, a TCPStore listens on every interface.
    listener = socket.create_server(
        (address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET
    )
    port = listener.getsockname()[1]
    _servers[:] = [distributed.TCPStore(address, port, is_master=True, master_listen_fd=listener.detach())]
    return partial(_open_tcp_store, address, port)


def join_process_group(open_store: StoreFactory, rank: int, size: int, address: str, owns_gpu: bool) -> None:
    """Initialize this process's default group. Blocks until all `size` ranks have joined.

    Args:
        open_store: The result of `create_rendezvous`.
        rank: The rank of this process.
        size: The number of processes.
        address: The IP address of this node. gloo and NCCL listen on its interface.
        owns_gpu: Whether each rank has a whole GPU. NCCL rejects ranks that share one.

    Raises:
        WorkerLostError: If another rank is unreachable.
    """
    _select_interface(address)
    backend = "cpu:gloo,cuda:nccl" if owns_gpu and torch.cuda.is_available() else "gloo"
    with _report_lost_rank():
        distributed.init_process_group(backend, store=open_store(), rank=rank, world_size=size)


def leave_process_group() -> None:
    """Destroy the default group. With NCCL, every rank must call this."""
    with _report_lost_rank():
        distributed.destroy_process_group()


def all_reduce(tensor: torch.Tensor) -> None:
    """Replace `tensor` by its sum over the ranks, or by its logical OR if it is boolean."""
    with _report_lost_rank():
        if tensor.dtype == torch.bool:
            distributed.all_reduce(tensor.view(torch.uint8), distributed.ReduceOp.MAX)
        else:
            distributed.all_reduce(tensor)


def _select_interface(address: str) -> None:
    """By default, gloo listens on the address of the host name, and NCCL avoids loopback."""
    is_loopback = ipaddress.ip_address(address).is_loopback
    interfaces = [
        name for name, links in psutil.net_if_addrs().items() if address in (x.address for x in links)
    ]
    if not interfaces:
        raise PrrlError(f"no network interface has the address of this Ray node, {address}")
    variables = {"GLOO_SOCKET_IFNAME": interfaces[0], "NCCL_SOCKET_IFNAME": f"={interfaces[0]}"}
    # On a cluster, the user's variables may select a faster network.
    os.environ.update(variables | {"NCCL_NET": "Socket"} if is_loopback else variables | os.environ)


def _open_file_store(path: Path) -> distributed.Store:
    return distributed.FileStore(str(path))


def _open_tcp_store(address: str, port: int) -> distributed.Store:
    return distributed.TCPStore(address, port)


@contextmanager
def _report_lost_rank() -> Iterator[None]:
    """A rank may see a closed connection before Ray reports the peer's death."""
    try:
        yield
    except RuntimeError as error:  # gloo raises no narrower type
        raise WorkerLostError(f"a collective operation among the workers failed: {error}") from None
