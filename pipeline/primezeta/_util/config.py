"""The former home of `read_config`."""

from primezeta._util.yaml_files import read_config as read_config
