"""Objects as points, on coloured rectangles."""
from types import SimpleNamespace

import numpy as np

import gradten as gt

import ops
from boxes_data import get_batch
from networks import create_model

opt = SimpleNamespace(
    arch="posenet", input_res=24, down_ratio=2, num_classes=3, max_objs=4,
    batch_size=5, K=7, lr=5e-3, wh_weight=0.1, num_iters=5,
)


class CtdetTrainer:
    def __init__(self, opt, model):
        self.opt = opt
        self.model = model
        self.optimizer = gt.optim.Adam(model.parameters(), opt.lr)

    def train_step(self, batch):
        self.model.train()
        output = self.model(batch["input"])
        hm_loss = ops.focal_loss(output["hm"], batch["hm"])
        wh_loss = ops.reg_l1_loss(output["wh"], batch["reg_mask"], batch["ind"], batch["wh"])
        loss = hm_loss + self.opt.wh_weight * wh_loss
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"hm_loss": hm_loss.item(), "wh_loss": wh_loss.item()}

    @gt.no_grad()
    def val(self, batch):
        self.model.eval()
        output = self.model(batch["input"])
        dets, _, _ = ops.ctdet_decode(output["hm"].sigmoid(), output["wh"], self.opt.K)
        best = []
        for i in range(dets.size(0)):
            truth = batch["boxes"][i][batch["reg_mask"][i] > 0]
            iou = ops.box_iou(dets[i] * self.opt.down_ratio, truth)
            best.append(iou.max(dim=0).values)
        return (gt.cat(best) > 0.3).float().mean().item()


def main():
    gt.manual_seed(317)
    rng = np.random.default_rng(317)
    trainer = CtdetTrainer(opt, create_model(opt.arch, {"hm": opt.num_classes, "wh": 2}))
    for it in range(opt.num_iters):
        stats = trainer.train_step(get_batch(rng, opt))
        print(it, " | ".join(f"{k} {v:.3f}" for k, v in stats.items()))
    print("recall@0.3", trainer.val(get_batch(rng, opt)))


if __name__ == "__main__":
    main()
