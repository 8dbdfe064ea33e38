import pytest

from qkzoo import datamodules
from qkzoo.config import Recipe
from qkzoo.references import Reference


@pytest.mark.parametrize("name", ["Digits", "TopTagging"])
def test_a_config_names_a_dataset_by_its_public_path_wherever_it_is_defined(name):
    for given in (name, Reference.to(getattr(datamodules, name))):
        config = Recipe().changed({"model": "CNN", "data": given}).completed().config
        assert config["data"]["class_path"] == f"qkzoo.datamodules.{name}"
