"""ITB-mBatik for TensorFlow Datasets. Importing this package registers `itb_mbatik`."""

from tfds_itb_mbatik.builder import ItbMbatik

__all__ = ["ItbMbatik"]
