# What the findings share: the scale `laptop`, with shorter fine-tuning and SciTLDR in place of SQuAD.
scale: laptop
seeds: 3
private: true  # the data's licences keep its text out of this repository
settings:
  finetune: {budget: {steps: 400}, selection: {checks: 4, limit: 200}}
  tasks:
    - sst2
    - multi30k_de_en
    - name: scitldr
      metrics: [rougeL, rouge1, rouge2]
      settings: {finetune: {input_length: 256, batch_size: 16, budget: {steps: 200}}}
