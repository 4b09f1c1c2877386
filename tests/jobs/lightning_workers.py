"""A Lightning job whose data set caches every sample, in the workers that load them."""

import lightning
import torch


class Images(torch.utils.data.Dataset):
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return 112

    def __getitem__(self, index):
        image = torch.randn(3, 128, 128)
        self.decoded[index] = image
        return image.mean(0).flatten()


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(128 * 128, 4)

    def training_step(self, batch, _index):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(max_epochs=1, barebones=True, accelerator="cpu")
trainer.fit(Model(), torch.utils.data.DataLoader(Images(), batch_size=8, num_workers=2))
